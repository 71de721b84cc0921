//! Works out which of a crate's files use which, from their `use` lines and paths.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};

/// A path from the crate's root, such as `["watch", "host"]`.
type Name = Vec<String>;
type Graph = BTreeMap<Name, BTreeSet<Name>>;

#[derive(Default)]
pub struct Imports(BTreeMap<Name, Module>);

#[derive(Default)]
struct Module {
    children: Vec<String>,
    /// A re-export is no use of its own. Whoever uses the name depends on the file that defines it.
    re_exports: BTreeMap<String, Name>,
    uses: Vec<Name>,
}

impl Imports {
    pub fn of(root: &Path) -> Self {
        let mut imports = Self::default();
        imports.read(root, root.parent().unwrap(), Name::new());
        imports
    }

    /// Looks among the files first, and then among the top modules with all that is under each.
    pub fn circle(&self) -> Option<String> {
        [usize::MAX, 1].into_iter().find_map(|depth| {
            let cut = |name: &Name| name.iter().take(depth).cloned().collect::<Name>();
            let mut graph = Graph::new();
            for (name, module) in &self.0 {
                let used = module.uses.iter().filter_map(|path| self.defining(name, path));
                let used = used.map(|other| cut(&other)).filter(|other| *other != cut(name));
                graph.entry(cut(name)).or_default().extend(used);
            }
            let circle = graph.keys().find_map(|start| way_back(&graph, vec![start]))?;
            Some(circle.iter().map(|name| name.join("::")).collect::<Vec<_>>().join(" > "))
        })
    }

    fn read(&mut self, file: &Path, folder: &Path, name: Name) {
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
        for child in &module.children {
            let inner = folder.join(child);
            let files = [inner.with_extension("rs"), inner.join("mod.rs")];
            let file = files.iter().find(|file| file.exists()).unwrap();
            self.read(file, &inner, name.iter().chain([child]).cloned().collect());
        }
        self.0.insert(name, module);
    }

    /// The module that defines what `path` means in module `from`, unless another crate does.
    fn defining(&self, from: &Name, path: &[String]) -> Option<Name> {
        let mut here = from.clone();
        for (nth, segment) in path.iter().enumerate() {
            let module = &self.0[&here];
            match segment.as_str() {
                "crate" => here.clear(),
                "super" => drop(here.pop()),
                "self" => {}
                _ if module.children.contains(segment) => here.push(segment.clone()),
                _ if module.re_exports.contains_key(segment) => {
                    return self.defining(&here, &module.re_exports[segment]);
                }
                _ => return (nth > 0).then_some(here),
            }
        }
        Some(here)
    }
}

fn way_back<'a>(graph: &'a Graph, way: Vec<&'a Name>) -> Option<Vec<&'a Name>> {
    graph[*way.last()?].iter().find_map(|next| {
        let longer = [way.as_slice(), &[next]].concat();
        match way.iter().position(|&passed| passed == next) {
            Some(start) => Some(longer[start..].to_vec()),
            None => way_back(graph, longer),
        }
    })
}

fn flatten(tree: &UseTree, prefix: Name) -> Vec<Name> {
    let with = |ident: &syn::Ident| [prefix.clone(), vec![ident.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, with(&path.ident)),
        UseTree::Name(last) => vec![with(&last.ident)],
        UseTree::Rename(last) => vec![with(&last.ident)],
        UseTree::Glob(_) => vec![prefix],
        UseTree::Group(group) => {
            group.items.iter().flat_map(|tree| flatten(tree, prefix.clone())).collect()
        }
    }
}

impl Visit<'_> for Module {
    /// Inline modules and those under `cfg(test)` hold only tests and re-exports here.
    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.content.is_none() && item.ident != "tests" {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        let paths = flatten(&item.tree, Name::new()).into_iter();
        match item.vis {
            Visibility::Inherited => self.uses.extend(paths),
            _ => {
                let moved = paths.filter(|path| path.len() > 1);
                self.re_exports.extend(moved.map(|path| (path[path.len() - 1].clone(), path)));
            }
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        // A lone name is a variable, or was counted in its `use` line, or is a re-export.
        let name: Name = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        if name.len() > 1 || self.re_exports.contains_key(&name[0]) {
            self.uses.push(name);
        }
        visit::visit_path(self, path);
    }
}
