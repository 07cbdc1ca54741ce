//! What safe code cannot do. Each refused program stands beside a twin that differs only in the
//! fault, so that it is refused for the reason given.
//!
//! A received datagram cannot be kept across the next receive, which may post its buffer again.
//! ```compile_fail,E0499
//! # fn example(queue: &mut tickwire_verbs::UdReceiver) {
//! let first = queue.try_recv();
//! queue.try_recv();
//! println!("{first:?}");
//! # }
//! ```
//! ```
//! # fn example(queue: &mut tickwire_verbs::UdReceiver) {
//! let first = queue.try_recv();
//! println!("{first:?}");
//! queue.try_recv();
//! # }
//! ```
//!
//! A received message cannot be read after its buffer has gone back to the card.
//! ```compile_fail,E0499
//! # fn example(queue: &mut tickwire_verbs::RcQueuePair) {
//! let message = queue.try_recv();
//! queue.repost();
//! println!("{message:?}");
//! # }
//! ```
//! ```
//! # fn example(queue: &mut tickwire_verbs::RcQueuePair) {
//! let message = queue.try_recv();
//! println!("{message:?}");
//! queue.repost();
//! # }
//! ```
//!
//! A received message cannot outlive its queue pair.
//! ```compile_fail,E0505
//! # fn example(mut queue: tickwire_verbs::RcQueuePair) {
//! let message = queue.try_recv();
//! drop(queue);
//! println!("{message:?}");
//! # }
//! ```
//! ```
//! # fn example(mut queue: tickwire_verbs::RcQueuePair) {
//! let message = queue.try_recv();
//! println!("{message:?}");
//! drop(queue);
//! # }
//! ```
//!
//! A send buffer cannot leave its closure, after which the card holds it.
//! ```compile_fail,E0521
//! # fn example(queue: &mut tickwire_verbs::UdSender) {
//! let mut kept = None;
//! let _ = queue.try_send(8, |buffer| kept = Some(buffer));
//! # }
//! ```
//! ```
//! # fn example(queue: &mut tickwire_verbs::UdSender) {
//! let mut kept = None;
//! let _ = queue.try_send(8, |buffer| kept = Some(buffer.to_vec()));
//! # }
//! ```
//!
//! A send cannot start inside another, where both would have the same buffer.
//! ```compile_fail,E0501
//! # fn example(queue: &mut tickwire_verbs::UdSender, other: &mut tickwire_verbs::UdSender) {
//! let _ = queue.try_send(8, |_| _ = queue.try_send(8, |_| ()));
//! # }
//! ```
//! ```
//! # fn example(queue: &mut tickwire_verbs::UdSender, other: &mut tickwire_verbs::UdSender) {
//! let _ = queue.try_send(8, |_| _ = other.try_send(8, |_| ()));
//! # }
//! ```
//!
//! Forgetting a queue pair leaks its memory with it, and leaves no way to reach that memory.
//! ```compile_fail,E0505
//! # fn example(mut queue: tickwire_verbs::UdReceiver) {
//! let datagram = queue.try_recv();
//! std::mem::forget(queue);
//! println!("{datagram:?}");
//! # }
//! ```
//! ```
//! # fn example(mut queue: tickwire_verbs::UdReceiver) {
//! let datagram = queue.try_recv();
//! println!("{datagram:?}");
//! std::mem::forget(queue);
//! # }
//! ```
//!
//! A queue pair cannot send before it is connected.
//! ```compile_fail,E0599
//! # fn example(queue: tickwire_verbs::UnconnectedRc, peer: &tickwire_verbs::RcAddress) {
//! let _ = queue.try_send(8, 0, |_| ());
//! # }
//! ```
//! ```
//! # fn example(queue: tickwire_verbs::UnconnectedRc, peer: &tickwire_verbs::RcAddress) {
//! let _ = queue.connect(peer, Default::default()).unwrap().try_send(8, 0, |_| ());
//! # }
//! ```
//!
//! A queue pair can move to another thread, but two threads cannot share it.
//! ```compile_fail,E0277
//! # fn example(queue: tickwire_verbs::RcQueuePair) {
//! std::thread::scope(|scope| _ = scope.spawn(|| queue.max_len()));
//! # }
//! ```
//! ```
//! # fn example(queue: tickwire_verbs::RcQueuePair) {
//! std::thread::scope(|scope| _ = scope.spawn(move || queue.max_len()));
//! # }
//! ```
