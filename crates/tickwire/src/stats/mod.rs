//! Counters and latency of running endpoints, read without stopping them.
//!
//! In its own process an endpoint is read through a [`Monitor`]. One that was opened from a URL
//! also shows in [`running`], to other processes of the same user, which is how `tickwire stat`
//! finds it.

mod board;
mod counters;
mod running;

pub(crate) use board::Board;
pub use board::Monitor;
pub(crate) use counters::{Cells, Counter, Counters, Definition, counters};
pub use running::{Endpoint, Reading, running};

#[cfg(test)]
mod tests {
    use super::*;

    counters! {
        /// What a test endpoint has done.
        pub(crate) struct TestCounters, Live {
            /// Messages sent,
            /// in all.
            sent,
            /// Clients connected now.
            clients: gauge,
        }
    }

    #[test]
    fn a_board_is_read_by_its_monitor_and_listed_until_it_is_dropped() {
        let url = format!("shm://board-{}", std::process::id());
        let (board, mut live, recorder, card): (_, Live, _, _) =
            Board::<TestCounters>::open_timed("tester", Some(&url), Some("round_trip"), true);
        card.unwrap().record(40);
        assert_eq!(board.monitor().card_to_callback().max(), 40);
        live.sent.add(2);
        live.sent.add(3);
        live.clients.set(live.sent.get() + 2);
        recorder.unwrap().record(900);
        assert_eq!(board.monitor().counters(), TestCounters { sent: 5, clients: 7 });
        assert!(board.monitor().named_counters().eq([("sent", 5), ("clients", 7)]));
        assert_eq!(board.monitor().latency().max(), 900);

        let find = || running().unwrap().into_iter().find(|endpoint| endpoint.url == url);
        let listed = find().unwrap();
        assert_eq!((listed.process, &*listed.role), (std::process::id(), "tester"));
        let counters: Vec<_> =
            listed.counters.iter().map(|c| (&*c.name, &*c.help, c.is_gauge, c.value)).collect();
        let sent = ("sent", "Messages sent, in all.", false, 5);
        assert_eq!(counters, [sent, ("clients", "Clients connected now.", true, 7)]);
        let maxima: Vec<_> = listed.latencies.iter().map(|it| (&*it.0, it.1.max())).collect();
        assert_eq!(maxima, [("round_trip", 900), ("card_to_callback", 40)]);
        drop(board);
        assert!(find().is_none());
    }
}
