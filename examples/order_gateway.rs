//! A gateway with a risk gate, a journal and a venue of its own, which fills each order at once.
//!
//! `cargo run --release --bin order_gateway -- shm://orders journal`, and then
//! `tickwire orders shm://orders --count 10`

use anyhow::{Result, bail};
use tickwire::market::Instruction;
use tickwire::order::{Answer, Answers, Bounds, Fill, Gateway, GatewayEvent, Limits};
use tickwire::order::{Submission, Venue};

#[derive(Default)]
struct Broker {
    is_logged_in: bool,
}

impl Venue for Broker {
    /// The request has passed the risk gate, and is in the journal.
    fn submit(&mut self, job: &Submission<'_>, answers: &mut Answers<'_>) {
        match &job.request.instruction {
            Instruction::New(order) if !order.price.is_absent() => {
                let fill = Fill::of(order, job.sequence.into(), order.quantity, order.price);
                answers.give(Answer::accepted(job.reference, job.sequence.into()));
                answers.give(Answer::fill(job.reference, fill));
            }
            _ => answers.give(job.refusal(0, "this broker takes only new limit orders")),
        }
    }

    fn poll(&mut self, answers: &mut Answers<'_>) {
        if !std::mem::replace(&mut self.is_logged_in, true) {
            // This broker has no orders that work, and no positions of its own to list.
            answers.give(Answer::ready().without_positions());
        }
    }
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, journal] = &arguments[..] else { bail!("usage: order_gateway ENDPOINT JOURNAL") };
    let limits = Limits::new().account("paper".parse()?, Bounds::new().max_order_size(100));
    let mut gateway = Gateway::open(url, journal, limits, Broker::default())?;
    loop {
        gateway.poll(16, |event| {
            if !matches!(event, GatewayEvent::Request { .. }) {
                println!("{event:?}");
            }
        })?;
    }
}
