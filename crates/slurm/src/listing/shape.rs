//! Shares a row's pieces out among its columns. sacct escapes nothing, so the fields are found by
//! what each column can hold.

use std::borrow::Cow;

use super::columns::{Column, Columns};
use super::listed::is_like_a_record;

/// How freely AdminComment is matched. Ours has no delimiter, so the first try is the likeliest.
#[derive(Clone, Copy, PartialEq)]
enum Comment {
    LikeARecord,
    OnePiece,
    Any,
}

/// Gives the fields twice: with the stray delimiters as far right as they can be, and as far left.
pub fn readings(
    columns: &Columns,
    pieces: &[Cow<str>],
    delimiter: &str,
) -> Option<[Vec<String>; 2]> {
    let strays = pieces.len().checked_sub(columns.len())?;
    [Comment::LikeARecord, Comment::OnePiece, Comment::Any].into_iter().find_map(|comment| {
        let shapes = Shapes::find(columns, pieces, strays, comment)?;
        Some([false, true].map(|is_greedy| shapes.fields(delimiter, is_greedy)))
    })
}

struct Shapes<'a> {
    columns: &'a Columns,
    pieces: &'a [Cow<'a, str>],
    comment: Comment,
    /// `fits[column][taken]` says whether the rest of the row fits from that column on, once the
    /// columns before it have taken so many stray delimiters.
    fits: Vec<Vec<bool>>,
}

impl<'a> Shapes<'a> {
    fn find(
        columns: &'a Columns,
        pieces: &'a [Cow<str>],
        strays: usize,
        comment: Comment,
    ) -> Option<Self> {
        let fits = vec![vec![false; strays + 1]; columns.len() + 1];
        let mut this = Self { columns, pieces, comment, fits };
        this.fits[columns.len()][strays] = true;
        for column in (0..columns.len()).rev() {
            let mut fits_if_grown = false;
            for taken in (0..=strays).rev() {
                let (piece, fits_as_is) = (&pieces[column + taken], this.fits[column + 1][taken]);
                let has_room = fits_as_is || (fits_if_grown && this.may_grow(column, piece));
                this.fits[column][taken] = has_room && this.may_start(column, piece);
                fits_if_grown |= fits_as_is;
            }
        }
        this.fits[0][0].then_some(this)
    }

    fn is_comment(&self, column: usize) -> bool {
        self.columns.kinds[column] == Column::AdminComment
    }

    fn may_start(&self, column: usize, piece: &str) -> bool {
        let must_be_record = self.is_comment(column) && self.comment == Comment::LikeARecord;
        self.columns.accepts(column, piece) && (!must_be_record || is_like_a_record(piece))
    }

    fn may_grow(&self, column: usize, piece: &str) -> bool {
        // Most columns are empty, and are the least likely to hold the stray delimiter.
        let is_unlikely = self.is_comment(column) || piece.is_empty();
        self.columns.kinds[column].is_free_text() && (!is_unlikely || self.comment == Comment::Any)
    }

    fn fields(&self, delimiter: &str, is_greedy: bool) -> Vec<String> {
        let mut taken = 0;
        let field = |(column, rest_fits): (usize, &Vec<bool>)| {
            let start = column + taken;
            if self.may_grow(column, &self.pieces[start]) {
                let mut choices = (taken..rest_fits.len()).filter(|&more| rest_fits[more]);
                let choice = if is_greedy { choices.next_back() } else { choices.next() };
                taken = choice.unwrap_or(taken);
            }
            self.pieces[start..=column + taken].join(delimiter)
        };
        self.fits[1..].iter().enumerate().map(field).collect()
    }
}
