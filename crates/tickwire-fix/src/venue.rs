//! The adapter, which runs on the gateway's thread.

use std::fmt;
use std::time::{Duration, Instant};

use chrono::{Days, Utc};
use quickfix_tokio::tags::{self, msg_type};
use quickfix_tokio::{Message, Tag};
use tickwire::market::{ExchangeOrderId, Instruction, NewOrder, Price, TimeInForce, TradingDay};
use tickwire::order::{Answer, Answers, Submission, Venue};
use twox_hash::XxHash3_64;

use crate::cl_ord_id::ClOrdId;
use crate::inbound::{Fields, News, ORD_STATUS};
use crate::outbound::{self, CL_ORD_ID, ORIG_CL_ORD_ID, Placed, STATUS_REQUEST};
use crate::saved::{Cancelled, LastFilled, Lots, Numbers, Pending, Stranger, step};
use crate::session::{Event, Session};
use crate::{FixError, FixSettings, repair};

const EVENTS_PER_POLL: usize = 64;
/// A gap fill can swallow a TestRequest or its Heartbeat, so it is repeated this often.
const PROBE_EVERY: Duration = Duration::from_millis(250);
/// A later TradeDate is a mistake, and would roll the gateway to a day that it could never leave.
const MOST_DAYS_AHEAD: Days = Days::new(14);
const ORD_REJ_REASON: Tag = 103;
const CXL_REJ_REASON: Tag = 102;
const REF_MSG_TYPE: Tag = 372;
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
    /// The orders whose status has yet to be asked for.
    unsure: Vec<u128>,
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
        Ok(Self {
            settings,
            session,
            phase: Phase::Unstarted,
            numbers,
            distrust: None,
            unsure: vec![],
        })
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
                let mut pending = id.and_then(|id| Pending::load(answers, id));
                if let Some(it) = pending.take_if(|it| is_halted(it, answers)) {
                    refuse(&it, (0, "trading was halted before it left".into()), answers);
                }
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
                repair::doubt_open_orders(answers);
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
                let pending = fields.request().and_then(|id| Pending::load(answers, id));
                if let Some(it) = pending {
                    refuse(&it, rejection(fields, CXL_REJ_REASON), answers);
                    expire_if_gone(it.reference, fields, answers);
                }
            }
            // The refusal of a query about an order is no refusal of that order.
            msg_type::REJECT | msg_type::BUSINESS_MESSAGE_REJECT
                if fields.text(REF_MSG_TYPE) != STATUS_REQUEST =>
            {
                let id = ClOrdId::parse(fields.text(BUSINESS_REJECT_REF_ID));
                let id = id.map(|id| ClOrdId { is_first_half: false, ..id });
                let named = number(tags::REF_SEQ_NUM);
                for it in
                    Pending::all(answers, |it| Some(it.number) == named || Some(it.id()) == id)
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
                self.unsure = repair::finish_login(answers);
            }
            _ => {}
        }
    }

    fn execution(&mut self, fields: Fields<'_>, answers: &mut Answers<'_>) {
        let pending = fields.request().and_then(|id| Pending::load(answers, id));
        let may_be_lost = !self.settings.has_native_replace
            && !pending.is_some_and(|it| matches!(it.step, step::NEW | step::NEW_TO_REPLACE));
        let lost = may_be_lost.then(|| repair::lost_renewal(fields, answers)).flatten();
        let (reference, is_old) = match lost {
            Some(reference) => (reference, false),
            None => (fields.reference(), self.is_of_replaced(fields, answers)),
        };
        let pending = pending.filter(|it| lost.is_none() || it.reference == reference);
        let lots = Lots::load(answers, reference);
        let filled = fields.cum_qty().filter(|_| !is_old).map(|it| it.saturating_add(lots.earlier));
        let lasts = answers
            .open_order(reference)
            .is_some_and(|it| it.order.time_in_force == TimeInForce::GOOD_TILL_CANCEL);
        let news = match (fields.news(), fields.text(ORD_STATUS)) {
            (News::Status, _) if lots.is_unsure == 0 || is_old => News::Other,
            (News::Status, "4") => News::Cancelled,
            (News::Status, "C") => News::Expired,
            (News::DoneForDay, _) if !lasts && !is_old => News::Expired,
            (news, _) => news,
        };
        let is_answer = |it: &Pending| match it.step {
            step::NEW | step::NEW_TO_REPLACE => !matches!(news, News::Rejected | News::Other),
            step::REPLACE => news == News::Replaced,
            _ => false,
        };
        if let Some(it) = pending.filter(|it| is_answer(it) && !is_old) {
            if it.step != step::NEW {
                answers.give(Answer::replaced(reference).for_request(it.sequence));
                Stranger::forget(reference, answers);
            }
            answers.give(Answer::accepted(reference, fields.order_id()));
            it.forget(answers);
        }
        if let Some(filled) = filled.filter(|_| {
            lots.is_unsure != 0 && !matches!(news, News::Bust | News::Correction | News::Other)
        }) {
            repair::make_up_fills(reference, fields, filled, answers);
            let is_unsure = u32::from(fields.news() != News::Status);
            Lots { is_unsure, ..Lots::load(answers, reference) }.save(reference, answers);
        }
        let (owner, is_ready) = (
            answers.open_order(reference).map(|it| !it.session.is_empty()),
            self.phase == Phase::Ready,
        );
        let is_current =
            cl_ord_id(reference, answers).is_some_and(|it| it == fields.text(CL_ORD_ID));
        let (text, total) = (rejection(fields, ORD_REJ_REASON), filled.unwrap_or(0));
        match (news, pending) {
            (News::New, None) if owner.is_some() => {
                answers.give(Answer::accepted(reference, fields.order_id()))
            }
            // Outside a resend, a replace that no session's request awaits can only be a repeat.
            (News::Replaced, None) if is_current || (is_ready && owner == Some(true)) => {}
            (News::New | News::Replaced, None) => {
                repair::adopt(reference, fields, self.settings.account, is_ready, answers)
            }
            (News::Rejected, Some(it)) => refuse(&it, text, answers),
            (News::Rejected, None) if is_current => {
                answers.give(Answer::rejected(reference, text.0, text.1))
            }
            (News::Cancelled, _) if is_old || self.renew(reference, total, answers) => {}
            (News::Cancelled, _) => {
                if let Some(id) =
                    fields.order().filter(|_| may_be_lost && lost.is_none() && !is_ready)
                {
                    Cancelled { rank: id.rank(), is_old: 0 }.save(reference, answers);
                }
                answers.give(Answer::cancelled(reference).with_filled(total).with_reason(text.1))
            }
            (News::Expired, _) => {
                answers.give(Answer::expired(reference).with_filled(total).with_reason(text.1))
            }
            (News::Trade, _) if (1..=lots.made_up).contains(&total) => {}
            (News::Trade | News::Bust | News::Correction, _) => {
                if let Err(tag) = self.trade(reference, fields, filled, answers) {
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
            if Lots::load(answers, reference).made_up == 0 {
                Lots::default().save(reference, answers);
            }
            if is_ready || matches!(news, News::Cancelled | News::Expired | News::Rejected) {
                Stranger::forget(reference, answers);
            }
        }
    }

    /// `filled` is the counterpart's count of the order's lots.
    fn trade(
        &self,
        reference: u128,
        fields: Fields<'_>,
        filled: Option<u32>,
        answers: &mut Answers<'_>,
    ) -> Result<(), Tag> {
        if let Some(order) = answers.open_order(reference).map(|open| *open.order) {
            let (account, instrument) = (order.account, order.instrument);
            LastFilled { reference: reference.to_le_bytes(), account, instrument }.save(answers);
        }
        let known = LastFilled::load(answers).filter(|it| it.reference == reference.to_le_bytes());
        let account = known.map(|it| it.account).or(self.settings.account);
        let mut fill = fields.fill(account, known.map(|it| it.instrument))?;
        if fields.news() == News::Trade {
            fill.trading_day = trading_day(fields, answers).unwrap_or(TradingDay::UNKNOWN);
            let answer = Answer::fill(reference, fill);
            answers.give(filled.into_iter().fold(answer, Answer::with_filled));
        } else {
            // CumQty may now fall, and then it no longer tells a new fill from a lost one.
            Lots { made_up: 0, ..Lots::load(answers, reference) }.save(reference, answers);
            answers.give(match fields.news() {
                News::Bust => Answer::busted(reference, fill),
                _ => Answer::corrected(reference, fields.original()?, fill),
            });
        }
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
        let is_cancel = |it: Pending| matches!(it.step, step::CANCEL | step::CANCEL_TO_REPLACE);
        cl_ord_id(id.reference, answers).is_some_and(|now| ClOrdId::parse(&now) != Some(id))
            && !Pending::load(answers, id).is_some_and(is_cancel)
    }

    /// Sends the second half of a replace, if a cancel was its first. Returns whether it did.
    /// The cancel's count of the lots that have `filled` may be ahead of their fills.
    fn renew(&self, reference: u128, filled: u32, answers: &mut Answers<'_>) -> bool {
        let Some(open) = answers.open_order(reference) else { return false };
        let (order, earlier) = (*open.order, filled.max(open.filled));
        let is_wanted = !open.cancel_requested && open.pending_cancel.is_none();
        let pending = Pending::replace_of(answers, reference);
        let Some(first) = pending.filter(|it| it.step == step::CANCEL_TO_REPLACE) else {
            return false;
        };
        let (number, quantity) = (Pending::UNDELIVERED, first.quantity.saturating_sub(earlier));
        let second = Pending { step: step::NEW_TO_REPLACE, number, quantity, ..first };
        let placed = Placed { order: &order, cl_ord_id: String::new(), id: Default::default() };
        let is_sent = is_wanted
            && quantity > 0
            && self.phase == Phase::Ready
            && self.send(&second, &placed, answers);
        if is_sent {
            Lots { earlier, ..Lots::load(answers, reference) }.save(reference, answers);
        }
        is_sent
    }

    /// Asks for one order's status, if the queue is short enough that no request will be put off.
    fn ask_for_status(&mut self, answers: &Answers<'_>) {
        let outbox = &self.session.outbox;
        if outbox.capacity() > outbox.max_capacity() / 2
            && let Some(open) = self.unsure.pop().and_then(|it| answers.open_order(it))
        {
            let placed = placed(open.reference, open.order, open.exchange_order_id, answers);
            let _ = outbox.try_send(outbound::status_request(&placed));
        }
    }
}

/// Ends an order of an earlier day if this OrderCancelReject says that it is unknown or has ended.
/// That proves nothing if a replace has given the order another ClOrdID, or may have.
fn expire_if_gone(reference: u128, fields: Fields<'_>, answers: &mut Answers<'_>) {
    let is_gone =
        fields.text(CXL_REJ_REASON) == "1" || matches!(fields.text(ORD_STATUS), "3" | "4" | "C");
    if is_gone
        && answers.is_past_its_day(reference)
        && cl_ord_id(reference, answers).is_some_and(|it| it == fields.text(ORIG_CL_ORD_ID))
        && Pending::replace_of(answers, reference).is_none_or(|it| it.step != step::REPLACE)
    {
        answers.give(Answer::expired(reference).with_reason("the venue no longer has it"));
        for it in Pending::all(answers, |it| it.reference == reference) {
            it.forget(answers);
        }
        Stranger::forget(reference, answers);
    }
}

/// The second half of a replace, from when it is sent until it is answered.
fn renewal(reference: u128, answers: &Answers<'_>) -> Option<Pending> {
    Pending::replace_of(answers, reference).filter(|it| it.step == step::NEW_TO_REPLACE)
}

/// The ClOrdID that an open order has now.
fn cl_ord_id(reference: u128, answers: &Answers<'_>) -> Option<String> {
    let own = ClOrdId::new(reference, answers.open_order(reference)?.sequence);
    let renewed = renewal(reference, answers).map(|it| it.id().to_string());
    let other = renewed.or_else(|| Stranger::load(answers, reference).map(|it| it.cl_ord_id));
    Some(other.unwrap_or_else(|| own.to_string()))
}

fn placed<'a>(
    reference: u128,
    order: &'a NewOrder,
    id: ExchangeOrderId,
    answers: &Answers<'_>,
) -> Placed<'a> {
    let id = if renewal(reference, answers).is_none() { id } else { ExchangeOrderId::default() };
    Placed { order, cl_ord_id: cl_ord_id(reference, answers).unwrap_or_default(), id }
}

/// Whether a request could open lots, and its account has been halted since it passed the gate.
fn is_halted(pending: &Pending, answers: &Answers<'_>) -> bool {
    let order = answers.open_order(pending.reference).filter(|_| pending.step != step::CANCEL);
    order.is_some_and(|open| answers.is_halted(open.order.account))
}

/// A trade's day. An earlier one than the gateway's is left out, since the gateway takes an old
/// day for the mark of a replay, and FIX can report a trade late.
fn trading_day(fields: Fields<'_>, answers: &Answers<'_>) -> Option<TradingDay> {
    let latest = || (Utc::now().date_naive() + MOST_DAYS_AHEAD).to_string().parse().ok();
    let present = answers.trading_day();
    fields.trade_date().filter(|&day| day == present || (day > present && Some(day) <= latest()))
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
        let filled = Lots::load(answers, pending.reference).earlier;
        let end = Answer::cancelled(pending.reference).with_filled(filled);
        answers.give(end.with_reason("its replace failed halfway"));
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
            // Its status is asked for first, since a refusal may end it without counting its fills.
            Instruction::Cancel(_)
                if answers.is_past_its_day(job.reference)
                    && self.unsure.contains(&job.reference) =>
            {
                return answers.give(job.later());
            }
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
        let placed = placed(job.reference, order, job.exchange_order_id, answers);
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
        if self.phase != Phase::Ready || !self.send(&pending, &placed, answers) {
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
            Phase::Ready if !self.unsure.is_empty() => self.ask_for_status(answers),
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
