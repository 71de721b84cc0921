use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::thread;

use gpuacct_protocol::inbox::Inbox;
use gpuacct_protocol::message::Message;
use gpuacct_record::JobId;

fn messages(taken: Vec<(Message, UnixStream)>) -> Vec<Message> {
    taken.into_iter().map(|(message, _)| message).collect()
}

#[test]
fn a_sender_that_stalls_holds_up_no_other_and_is_heard_when_it_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("1.sock");
    let mut inbox = Inbox::open(JobId(1), path.clone());
    let frame = Message::StepEnded.to_frame();
    let mut slow = UnixStream::connect(&path).unwrap();
    for byte in &frame[..frame.len() - 1] {
        slow.write_all(&[*byte]).unwrap();
        UnixStream::connect(&path).unwrap().write_all(&Message::Finish.to_frame()).unwrap();
        assert_eq!(messages(inbox.take()), [Message::Finish]);
    }
    slow.write_all(&frame[frame.len() - 1..]).unwrap();
    assert_eq!(messages(inbox.take()), [Message::StepEnded]);
}

#[test]
fn closing_turns_new_senders_away_and_still_hears_one_that_had_connected() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("1.sock");
    let mut inbox = Inbox::open(JobId(1), path.clone());
    let (connected, has_connected) = mpsc::channel();
    let sender = thread::spawn(move || {
        let mut connection = UnixStream::connect(&path).unwrap();
        connected.send(()).unwrap();
        while path.exists() {
            thread::yield_now();
        }
        connection.write_all(&Message::ExpectReport.to_frame()).unwrap();
    });
    has_connected.recv().unwrap();
    assert_eq!(messages(inbox.close()), [Message::ExpectReport]);
    sender.join().unwrap();
}
