//! `tickwire listen`: prints a feed's messages, losses and changes of state.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tickwire::feed::{Event, Start, Subscriber};
use tickwire::market::Tick;
use tickwire::thread::Idle;

use super::print::{self, Place};
use crate::output::{Output, note};
use crate::running::{SpinArgs, stop_flag};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The feed. Its publisher may start later.
    #[arg(value_name = "FEED")]
    feed: String,
    /// Account for every sequence from 1, and not only from the first that is heard of.
    #[arg(long)]
    from_start: bool,
    /// Leave out the messages, and print only losses, changes of state and the summary.
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    spin: SpinArgs,
}

impl Args {
    pub(super) fn run(self, out: &mut Output) -> anyhow::Result<()> {
        let (stop, idle) = (stop_flag()?, self.spin.apply()?);
        let start = if self.from_start { Start::Beginning } else { Start::Live };
        let mut subscriber = Subscriber::builder().start(start).open(&self.feed)?;
        note(format_args!("listening to {}", self.feed));
        let followed = self.follow(&mut subscriber, idle, &stop, out);
        let printed = print_summary(&subscriber, out);
        followed.and_then(|()| Ok(printed?))
    }

    fn follow(
        &self,
        subscriber: &mut Subscriber,
        idle: Idle,
        stop: &AtomicBool,
        out: &mut Output,
    ) -> anyhow::Result<()> {
        let mut unflushed = false;
        while !subscriber.has_ended() && !stop.load(Ordering::Relaxed) {
            let mut printed = Ok(());
            let events = subscriber.poll(64, |event| {
                if printed.is_ok() && !(self.quiet && matches!(event, Event::Message(_))) {
                    (printed, unflushed) = (print_event(&event, out), true);
                }
            })?;
            printed?;
            if events == 0 && std::mem::take(&mut unflushed) {
                out.flush()?;
            }
            idle.wait(events);
        }
        Ok(())
    }
}

fn print_event(event: &Event<'_>, out: &mut Output) -> io::Result<()> {
    match *event {
        Event::Message(message) => {
            let is_tick = message.payload_type == Tick::PAYLOAD_TYPE;
            match is_tick.then(|| Tick::decode(message.payload)) {
                Some(Ok(tick)) => print::tick(out, Some(message.sequence), &tick),
                _ => print::message(
                    out,
                    Place::Seq(message.sequence),
                    message.payload_type,
                    message.key,
                    message.payload,
                ),
            }
        }
        Event::Gap { first, count, .. } => print::lost(out, first, count),
        Event::Restarted { unknown_from, .. } => {
            let tail =
                unknown_from.map(|from| format!("; the old run's tail from {from} on is unknown"));
            let text = format_args!("the publisher restarted{}", tail.unwrap_or_default());
            out.event("restarted", json!({ "unknown_from": unknown_from }), text)
        }
        Event::Stale { unknown_from, .. } => {
            let text =
                format_args!("the feed is stale: its tail from {unknown_from} on is unknown");
            out.event("stale", json!({ "unknown_from": unknown_from }), text)
        }
        Event::Resumed => out.event("resumed", json!({}), "the feed has resumed"),
        Event::Source(state) => {
            let state = format!("{state:?}").to_lowercase();
            out.event(
                "source",
                json!({ "state": state }),
                format_args!("the publisher's source is {state}"),
            )
        }
        Event::Link { line, event, .. } => print::link(out, line, event),
        _ => Ok(()),
    }
}

fn print_summary(subscriber: &Subscriber, out: &mut Output) -> io::Result<()> {
    let monitor = subscriber.monitor();
    let (counters, latency) = (monitor.counters(), monitor.latency());
    if latency.count() + latency.negative() > 0 {
        out.latencies(&[("feed one way", &latency)])?;
        out.text(
            "between hosts, one-way latency is only as good as their clocks' synchronisation",
        )?;
    }
    let (delivered, lost, recovered) = (counters.delivered, counters.lost, counters.recovered);
    let fields = json!({
        "delivered": delivered, "lost": lost, "recovered": recovered, "ended": subscriber.has_ended(),
        "duplicates": counters.duplicates, "ring_dry": counters.ring_dry, "lapped": counters.lapped,
    });
    out.event(
        "summary",
        fields,
        format_args!("delivered {delivered}, lost {lost}, recovered {recovered}"),
    )
}
