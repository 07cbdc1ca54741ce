//! A gateway with the team's own venue. Its answers come from a broker's thread, which is slow
//! to give the first.
//!
//! `outside-gateway ENDPOINT JOURNAL_FOLDER`

use std::sync::mpsc::{self, Receiver, SendError, SyncSender};
use std::thread;
use std::time::Duration;

use outside::SILENCE;
use tickwire::market::{Instruction, NewOrder};
use tickwire::order::{
    Access, Answer, Answers, Bounds, Fill, Gateway, GatewayEvent, Limits, Submission, Venue,
};
use tickwire::thread::Idle;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, url, journal] = &arguments[..] else { Err("give ENDPOINT and JOURNAL_FOLDER")? };

    let (to_broker, orders) = mpsc::sync_channel(64);
    let (answers, from_broker) = mpsc::sync_channel(256);
    thread::spawn(move || broker(orders, &answers));
    let limits = Limits::new().account("8001".parse()?, Bounds::new().max_order_size(2));
    let mut gateway = Gateway::builder(journal, limits, Adapter { to_broker, from_broker })
        .access(Access::anyone())
        .answer_timeout(Duration::from_secs(60))
        .open(url)?;

    let mut has_left = false;
    while !has_left {
        let on_event = |event: GatewayEvent| {
            has_left |= matches!(event, GatewayEvent::LoggedOut { .. });
        };
        Idle::Yield.wait(gateway.poll(16, on_event)?);
    }
    let positions = gateway.positions().map(|held| format!("{} {}", held.instrument, held.net()));
    let mut positions: Vec<_> = positions.collect();
    positions.sort();
    let counters = gateway.monitor().counters();
    println!("submitted {}, in doubt {}, {positions:?}", counters.submitted, counters.in_doubt);
    Ok(gateway.close()?)
}

struct Adapter {
    to_broker: SyncSender<(u128, NewOrder)>,
    from_broker: Receiver<Answer<'static>>,
}

impl Venue for Adapter {
    fn submit(&mut self, job: &Submission<'_>, answers: &mut Answers<'_>) {
        let Instruction::New(order) = job.request.instruction else {
            return answers.give(job.refusal(1, "this broker takes only new orders"));
        };
        if self.to_broker.try_send((job.reference, order)).is_err() {
            answers.give(job.refusal(2, "the broker's queue is full"));
        }
    }

    fn poll(&mut self, answers: &mut Answers<'_>) {
        self.from_broker.try_iter().take(64).for_each(|answer| answers.give(answer));
    }
}

/// Logs in, then accepts and fills every order.
fn broker(
    orders: Receiver<(u128, NewOrder)>,
    answers: &SyncSender<Answer<'static>>,
) -> Result<(), Box<SendError<Answer<'static>>>> {
    answers.send(Answer::ready())?;
    for (number, (reference, order)) in (1_u64..).zip(orders) {
        if number == 1 {
            thread::sleep(SILENCE);
        }
        let fill = Fill::of(&order, number.into(), order.quantity, order.price);
        answers.send(Answer::accepted(reference, number.into()))?;
        answers.send(Answer::fill(reference, fill))?;
    }
    Ok(())
}
