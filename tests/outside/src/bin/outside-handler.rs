//! A feed handler. Its quotes come from a broker's thread, which falls silent half-way.
//!
//! `outside-handler FEED FIRST_PRICE`

use std::thread;

use outside::{QUOTES, Quote, SILENCE};
use tickwire::SendError;
use tickwire::feed::{Inbox, Publisher, Tag};
use tickwire::thread::Idle;
use zerocopy::IntoBytes;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, url, first_price] = &arguments[..] else { Err("give FEED and FIRST_PRICE")? };
    let first_price = first_price.parse()?;

    let mut publisher = Publisher::open(url)?;
    let inbox = publisher.inbox();
    let broker = thread::spawn(move || broker(&inbox, first_price));
    while !broker.is_finished() {
        Idle::Yield.wait(publisher.poll(16, |event| eprintln!("{event:?}"))?);
    }
    broker.join().expect("the broker's thread panicked")?;
    let monitor = publisher.monitor();
    publisher.close()?;
    println!("published {}", monitor.counters().published);
    Ok(())
}

/// The market opens with a line on standard input, and closes with its end.
fn broker(inbox: &Inbox, first_price: i32) -> Result<(), SendError> {
    let mut bell = std::io::stdin().lines();
    bell.next();
    for (count, ask) in (0..QUOTES).zip(first_price..) {
        if count == QUOTES / 2 {
            thread::sleep(SILENCE);
        }
        let quote = Quote { ask, lots: 1 + count % 3 };
        inbox.try_publish(Tag::new(Quote::TYPE, 0), quote.as_bytes())?;
    }
    bell.count();
    Ok(())
}
