//! Answers orders with execution reports, on plain requests and responses.
//!
//! `cargo run --release --bin order_gateway -- shm://orders`

use anyhow::{Context, Result};
use tickwire::market::{Execution, Instruction, Report, ReportKind, Request};
use tickwire::order::{Server, ServerEvent};

const MOST_LOTS: u32 = 100;

/// `None` for anything but a new order.
fn judge(id: u64, payload: &[u8]) -> Option<Execution<'static>> {
    let Instruction::New(order) = Request::decode(payload).ok()??.instruction else { return None };
    let report = |kind| Execution::from(Report::new(kind, id, &order));
    Some(match order.quantity {
        1..=MOST_LOTS => report(ReportKind::ACCEPTED),
        _ => report(ReportKind::REJECTED).with_reason("the quantity is not from 1 to 100"),
    })
}

fn main() -> Result<()> {
    let url = std::env::args().nth(1).context("usage: order_gateway ENDPOINT")?;
    let mut server = Server::open(&url)?;
    loop {
        server.poll(16, |event, responder| {
            let ServerEvent::Request { ticket, payload, .. } = event else {
                return println!("{event:?}");
            };
            let replied = judge(ticket.id(), payload).is_some_and(|report| {
                let fill = |buffer: &mut [u8]| _ = report.encode(buffer);
                responder.try_reply_with(ticket, report.encoded_len(), fill).is_ok()
            });
            if !replied {
                // The client then learns that its request is in doubt.
                responder.disconnect(ticket.client());
            }
        })?;
    }
}
