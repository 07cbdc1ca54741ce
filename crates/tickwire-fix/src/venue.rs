//! The adapter, which runs on the gateway's thread.

use std::fmt;
use std::time::{Duration, Instant};

use chrono::Utc;
use quickfix_tokio::tags::{self, msg_type};
use quickfix_tokio::{Message, Tag};
use tickwire::market::{Instruction, Price};
use tickwire::order::{Answer, Answers, Submission, Venue};
use twox_hash::XxHash3_64;

use crate::inbound::{Fields, News};
use crate::outbound::{self, ClOrdId, Placed};
use crate::saved::{LastFilled, Numbers, Pending, step};
use crate::session::{Event, Session};
use crate::{FixError, FixSettings};

const EVENTS_PER_POLL: usize = 64;
/// A gap fill can swallow a TestRequest or its Heartbeat, so it is repeated this often.
const PROBE_EVERY: Duration = Duration::from_millis(250);
const ORD_STATUS: Tag = 39;
const ORD_REJ_REASON: Tag = 103;
const CXL_REJ_REASON: Tag = 102;
const BUSINESS_REJECT_REF_ID: Tag = 379;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Unstarted,
    Down,
    /// Logged on. The Heartbeat that answers a TestRequest shows that both resends are over.
    Recovering {
        probe_at: Instant,
    },
    Ready,
}

/// A [`Venue`] that trades over one FIX 4.2 or 4.4 session. It connects when the gateway first
/// polls it, and logs out when it is dropped.
pub struct FixVenue {
    settings: FixSettings,
    session: Session,
    phase: Phase,
    numbers: Numbers,
    /// Why the positions cannot be trusted, once a trade could not be read.
    distrust: Option<String>,
}

impl FixVenue {
    /// Prepares the session, without connecting yet.
    ///
    /// # Errors
    /// The engine's thread cannot be started.
    pub fn new(settings: FixSettings) -> Result<Self, FixError> {
        let id = XxHash3_64::oneshot(settings.name.as_bytes());
        let numbers =
            Numbers { session: id, outgoing: 1, incoming: 1, since: Utc::now().timestamp() };
        let session = Session::spawn(settings.clone())?;
        Ok(Self { settings, session, phase: Phase::Unstarted, numbers, distrust: None })
    }

    fn start(&mut self, answers: &mut Answers<'_>) {
        match Numbers::load(answers).filter(|it| it.session == self.numbers.session) {
            // The last run's Logout left after its journal had closed.
            Some(saved) => self.numbers = Numbers { outgoing: saved.outgoing + 1, ..saved },
            None => lose_trace(answers, |_| true),
        }
        self.session.start(self.numbers);
        self.phase = Phase::Down;
    }

    /// Queues a request's message. Returns whether there was room.
    fn send(&self, pending: &Pending, placed: &Placed<'_>, answers: &mut Answers<'_>) -> bool {
        let Ok(room) = self.session.outbox.try_reserve() else { return false };
        pending.save(answers);
        room.send(outbound::request(pending, placed));
        true
    }

    fn take(&mut self, event: Event, answers: &mut Answers<'_>) {
        match event {
            Event::LoggedOn => self.phase = Phase::Recovering { probe_at: Instant::now() },
            Event::LoggedOut => {
                self.phase = Phase::Down;
                answers.give(Answer::down());
            }
            Event::Received(message) => self.receive(Fields(&message), answers),
            Event::Expecting(next) => {
                self.numbers.incoming = next;
                self.numbers.save(answers);
            }
            Event::Sending { number, cl_ord_id, reply } => {
                // A request that was queued before the connection was lost stays undelivered.
                let id = cl_ord_id.as_deref().and_then(ClOrdId::parse);
                let pending = id.and_then(|id| Pending::load(answers, id.sequence));
                let goes = id.is_none() || (pending.is_some() && self.phase == Phase::Ready);
                if goes {
                    self.numbers.outgoing = self.numbers.outgoing.max(number + 1);
                    self.numbers.save(answers);
                    pending.inspect(|it| Pending { number, ..*it }.save(answers));
                }
                let _ = reply.send(goes && answers.is_journalled());
            }
            Event::Reset(since) => {
                lose_trace(answers, |it| it.number != Pending::UNDELIVERED);
                self.numbers = Numbers { outgoing: 1, incoming: 1, since, ..self.numbers };
                self.numbers.save(answers);
            }
            Event::Outrun => lose_trace(answers, |_| true),
        }
    }

    fn receive(&mut self, fields: Fields<'_>, answers: &mut Answers<'_>) {
        let is_recovering = matches!(self.phase, Phase::Recovering { .. });
        let number = |tag| fields.text(tag).parse::<u64>().ok().filter(|&it| it > 0);
        match fields.0.msg_type().unwrap_or_default().as_str() {
            "8" => self.execution(fields, answers),
            "9" => {
                let pending = fields.request().and_then(|id| Pending::load(answers, id.sequence));
                pending.inspect(|it| refuse(it, rejection(fields, CXL_REJ_REASON), answers));
            }
            msg_type::REJECT | msg_type::BUSINESS_MESSAGE_REJECT => {
                let id = ClOrdId::parse(fields.text(BUSINESS_REJECT_REF_ID)).map(|id| id.sequence);
                let named = number(tags::REF_SEQ_NUM);
                for it in
                    Pending::all(answers, |it| Some(it.number) == named || Some(it.sequence) == id)
                {
                    refuse(&it, rejection(fields, tags::SESSION_REJECT_REASON), answers);
                }
            }
            // The engine answers with a gap fill, so these will never arrive.
            msg_type::RESEND_REQUEST if is_recovering => {
                let missed = number(tags::BEGIN_SEQ_NO).unwrap_or(u64::MAX)..Pending::UNTRACEABLE;
                for it in Pending::all(answers, |it| missed.contains(&it.number)) {
                    Pending { number: Pending::UNDELIVERED, ..it }.save(answers);
                }
            }
            msg_type::HEARTBEAT
                if is_recovering && fields.text(tags::TEST_REQ_ID) == "recovered" =>
            {
                for it in Pending::all(answers, |it| it.number == Pending::UNDELIVERED) {
                    if it.step == step::NEW {
                        answers.give(Answer::not_received(it.reference));
                        it.forget(answers);
                    } else {
                        refuse(&it, (0, "it never reached the venue".into()), answers);
                    }
                }
                self.phase = Phase::Ready;
                answers.give(Answer::ready().without_orders().without_positions());
            }
            _ => {}
        }
    }

    fn execution(&mut self, fields: Fields<'_>, answers: &mut Answers<'_>) {
        let (news, reference) = (fields.news(), fields.reference());
        let pending = fields.request().and_then(|id| Pending::load(answers, id.sequence));
        let is_answer = |it: &Pending| match it.step {
            step::NEW | step::NEW_TO_REPLACE => !matches!(news, News::Rejected | News::Other),
            step::REPLACE => news == News::Replaced,
            _ => false,
        };
        if let Some(it) =
            pending.filter(is_answer).filter(|_| !self.is_of_replaced(fields, answers))
        {
            if it.step != step::NEW {
                answers.give(Answer::replaced(reference).for_request(it.sequence));
            }
            answers.give(Answer::accepted(reference, fields.order_id()));
            it.forget(answers);
        }
        let text = String::from_utf8_lossy(fields.0.body.get_raw(tags::TEXT).unwrap_or_default());
        match (news, pending) {
            (News::New, None) => answers.give(Answer::accepted(reference, fields.order_id())),
            (News::Rejected, Some(it)) => refuse(&it, rejection(fields, ORD_REJ_REASON), answers),
            (News::Rejected, None) if fields.order().is_some_and(|id| is_current(id, answers)) => {
                let (code, reason) = rejection(fields, ORD_REJ_REASON);
                answers.give(Answer::rejected(reference, code, reason));
            }
            (News::Cancelled, _)
                if self.is_of_replaced(fields, answers) || self.renew(reference, answers) => {}
            (News::Cancelled, _) => {
                answers.give(
                    Answer::cancelled(reference).with_filled(fields.cum_qty()).with_reason(text),
                );
            }
            (News::Expired, _) => {
                answers.give(
                    Answer::expired(reference).with_filled(fields.cum_qty()).with_reason(text),
                );
            }
            (News::Trade | News::Bust | News::Correction, _) => {
                if let Err(tag) = self.trade(fields, answers) {
                    let number = fields.0.seq_num().unwrap_or(0);
                    let problem = format!(
                        "tag {tag} of the trade in FIX message {number} cannot be read: check the positions, and restart"
                    );
                    tracing::error!("{problem}");
                    self.distrust = Some(problem);
                }
            }
            _ => {}
        }
        if answers.open_order(reference).is_none() {
            Pending::all(answers, |it| it.reference == reference)
                .iter()
                .for_each(|it| it.forget(answers));
        }
    }

    fn trade(&self, fields: Fields<'_>, answers: &mut Answers<'_>) -> Result<(), Tag> {
        let reference = fields.reference();
        if let Some(order) = answers.open_order(reference).map(|open| *open.order) {
            let (account, instrument) = (order.account, order.instrument);
            LastFilled { reference: reference.to_le_bytes(), account, instrument }.save(answers);
        }
        let known = LastFilled::load(answers).filter(|it| it.reference == reference.to_le_bytes());
        let account = known.map(|it| it.account).or(self.settings.account);
        let fill = fields.fill(account, known.map(|it| it.instrument))?;
        answers.give(match fields.news() {
            News::Bust => Answer::busted(reference, fill),
            News::Correction => Answer::corrected(reference, fields.original()?, fill),
            _ => Answer::fill(reference, fill),
        });
        if fields.text(ORD_STATUS) == "2" {
            // Not every counterpart answers a cancel of an order that has filled.
            for it in Pending::all(answers, |it| {
                (it.reference, it.step) == (reference, step::CANCEL_TO_REPLACE)
            }) {
                refuse(&it, (0, "the order has filled".into()), answers);
            }
        }
        Ok(())
    }

    /// Whether a report is about an order that a cancel and a new order have taken the place of.
    fn is_of_replaced(&self, fields: Fields<'_>, answers: &Answers<'_>) -> bool {
        let Some(id) = fields.order().filter(|_| !self.settings.has_native_replace) else {
            return false;
        };
        answers.open_order(id.reference).is_some_and(|open| {
            let pending = open.pending_replace.and_then(|it| Pending::load(answers, it));
            let renewal = pending.filter(|it| it.step == step::NEW_TO_REPLACE);
            id.sequence < renewal.map_or(open.sequence, |it| it.sequence)
        })
    }

    /// Sends the second half of a replace, if a cancel was its first. Returns whether it did.
    fn renew(&self, reference: u128, answers: &mut Answers<'_>) -> bool {
        let Some(open) = answers.open_order(reference) else { return false };
        let (order, filled) = (*open.order, open.filled);
        let is_wanted = !open.cancel_requested && open.pending_cancel.is_none();
        let pending = open.pending_replace.and_then(|it| Pending::load(answers, it));
        let Some(first) = pending.filter(|it| it.step == step::CANCEL_TO_REPLACE) else {
            return false;
        };
        let (number, quantity) = (Pending::UNDELIVERED, first.quantity.saturating_sub(filled));
        let second = Pending { step: step::NEW_TO_REPLACE, number, quantity, ..first };
        let placed = Placed { order: &order, sequence: first.sequence, id: Default::default() };
        is_wanted
            && quantity > 0
            && self.phase == Phase::Ready
            && self.send(&second, &placed, answers)
    }
}

/// Whether this is the ClOrdID that an open order has now.
fn is_current(id: ClOrdId, answers: &Answers<'_>) -> bool {
    answers.open_order(id.reference).is_some_and(|open| open.sequence == id.sequence)
}

fn rejection(fields: Fields<'_>, code: Tag) -> (i32, String) {
    let text = String::from_utf8_lossy(fields.0.body.get_raw(tags::TEXT).unwrap_or_default());
    (fields.text(code).parse().unwrap_or(0), text.into())
}

fn refuse(pending: &Pending, (code, reason): (i32, String), answers: &mut Answers<'_>) {
    let refusal = match pending.step {
        step::NEW => Answer::rejected(pending.reference, code, reason),
        step::CANCEL => Answer::cancel_rejected(pending.reference, code, reason),
        _ => Answer::replace_rejected(pending.reference, code, reason),
    };
    answers.give(refusal.for_request(pending.sequence));
    if pending.step == step::NEW_TO_REPLACE {
        answers
            .give(Answer::cancelled(pending.reference).with_reason("its replace failed halfway"));
    }
    pending.forget(answers);
}

/// Leaves these requests in doubt until the counterpart speaks of them.
fn lose_trace(answers: &mut Answers<'_>, is_chosen: impl Fn(&Pending) -> bool) {
    for it in Pending::all(answers, is_chosen) {
        Pending { number: Pending::UNTRACEABLE, ..it }.save(answers);
    }
}

impl Venue for FixVenue {
    fn submit(&mut self, job: &Submission<'_>, answers: &mut Answers<'_>) {
        let order = job.order;
        let (step, quantity, price, stop_price) = match job.request.instruction {
            Instruction::New(_) => (step::NEW, order.quantity, order.price, order.stop_price),
            Instruction::Cancel(_) => (step::CANCEL, 0, Price::ABSENT, Price::ABSENT),
            Instruction::Replace(to) => {
                let native = self.settings.has_native_replace;
                let stop = if to.stop_price.is_absent() { order.stop_price } else { to.stop_price };
                (
                    if native { step::REPLACE } else { step::CANCEL_TO_REPLACE },
                    to.quantity,
                    to.price,
                    stop,
                )
            }
            _ => return answers.give(job.refusal(0, "the FIX venue has no message for it")),
        };
        if let Some(problem) = self.distrust.as_deref().filter(|_| step != step::CANCEL) {
            return answers.give(job.refusal(0, problem));
        }
        if step == step::NEW && self.settings.account.is_some_and(|only| only != order.account) {
            return answers.give(job.refusal(0, "the FIX session is for another Account"));
        }
        // While a replace is on its way, the order may go by either ClOrdID.
        let replace = answers.open_order(job.reference).and_then(|open| open.pending_replace);
        let replace =
            replace.filter(|_| step == step::CANCEL).and_then(|it| Pending::load(answers, it));
        let sequence = replace
            .filter(|it| it.step == step::NEW_TO_REPLACE)
            .map_or(job.order_sequence, |it| it.sequence);
        let id =
            if sequence == job.order_sequence { job.exchange_order_id } else { Default::default() };
        let pending = Pending {
            reference: job.reference,
            sequence: job.sequence,
            number: Pending::UNDELIVERED,
            price,
            stop_price,
            quantity,
            step,
            reserved: 0,
        };
        if self.phase != Phase::Ready
            || !self.send(&pending, &Placed { order, sequence, id }, answers)
        {
            answers.give(job.later());
        }
    }

    fn poll(&mut self, answers: &mut Answers<'_>) {
        match &mut self.phase {
            Phase::Unstarted => self.start(answers),
            Phase::Recovering { probe_at } if Instant::now() >= *probe_at => {
                *probe_at = Instant::now() + PROBE_EVERY;
                let mut probe = Message::with_type(msg_type::TEST_REQUEST);
                probe.set(tags::TEST_REQ_ID, "recovered");
                let _ = self.session.outbox.try_send(probe);
            }
            _ => {}
        }
        for _ in 0..EVENTS_PER_POLL {
            let Ok(event) = self.session.events.try_recv() else { break };
            self.take(event, answers);
        }
    }
}

impl fmt::Debug for FixVenue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FixVenue").field("settings", &self.settings).finish_non_exhaustive()
    }
}
