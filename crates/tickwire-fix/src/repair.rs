//! Mends what the gateway knows of an order, when its own requests or the counterpart's reports
//! have been lost.

use tickwire::market::{Account, TradeId};
use tickwire::order::{Answer, Answers, Fill};

use crate::inbound::{AVG_PX, Fields, foreign_reference};
use crate::outbound::CL_ORD_ID;
use crate::saved::{Cancelled, Lots, Stranger};

/// Takes the counterpart's word for an order that no request in the journal explains, so that it
/// counts against the limits and can be cancelled.
pub(crate) fn adopt(
    reference: u128,
    fields: Fields<'_>,
    account: Option<Account>,
    is_ready: bool,
    answers: &mut Answers<'_>,
) {
    let cl_ord_id = fields.text(CL_ORD_ID).to_owned();
    let known = answers.open_order(reference).map(|open| *open.order);
    let known = known.or_else(|| Stranger::load(answers, reference).map(|it| it.order));
    match fields.terms(known, account) {
        Ok(order) => {
            let stranger =
                Stranger { order, id: fields.order_id(), is_adopted: is_ready, cl_ord_id };
            stranger.save(reference, answers);
            if is_ready {
                list(reference, &stranger, answers);
            }
        }
        Err(tag) => tracing::error!(
            "FIX: tag {tag} of the unknown order {cl_ord_id:?} cannot be read: cancel it by hand"
        ),
    }
}

/// The reference of the new order of a replace whose records were lost, if a report is about one.
/// It needs its own, since the gateway has ended the order whose place it took.
pub(crate) fn lost_renewal(fields: Fields<'_>, answers: &Answers<'_>) -> Option<u128> {
    let id = fields.order()?;
    let reference = foreign_reference(&id.to_string());
    let follows = Cancelled::load(answers, id.reference).is_some_and(|it| id.rank() > it.rank);
    (follows || Stranger::load(answers, reference).is_some()).then_some(reference)
}

fn list(reference: u128, stranger: &Stranger, answers: &mut Answers<'_>) {
    let filled = answers.open_order(reference).map_or(0, |open| open.filled);
    answers.give(Answer::working(reference, stranger.order, filled, stranger.id));
}

/// Ends a login, and returns the orders whose status is to be asked for. The orders that it has
/// brought to light are listed only now, since a login that is cut short forgets its list.
pub(crate) fn finish_login(answers: &mut Answers<'_>) -> Vec<u128> {
    let load = |reference| Some((reference, Stranger::load(answers, reference)?));
    let strangers: Vec<_> = Stranger::references(answers).into_iter().filter_map(load).collect();
    for (reference, stranger) in strangers.iter().filter(|it| !it.1.is_adopted) {
        list(*reference, stranger, answers);
    }
    answers.give(Answer::ready().without_orders().without_positions());
    for (reference, stranger) in strangers {
        match answers.open_order(reference) {
            Some(_) => Stranger { is_adopted: true, ..stranger }.save(reference, answers),
            None => Stranger::forget(reference, answers),
        }
    }
    Cancelled::age_all(answers);
    let mut unsure = Lots::references(answers);
    unsure.retain(|&reference| {
        if answers.open_order(reference).is_none() {
            Lots::default().save(reference, answers);
        }
        Lots::load(answers, reference).is_unsure != 0
    });
    unsure
}

/// A reset of the numbers drops whatever the counterpart had yet to deliver.
pub(crate) fn doubt_open_orders(answers: &mut Answers<'_>) {
    for reference in answers.open_orders().map(|it| it.reference).collect::<Vec<_>>() {
        Lots { is_unsure: 1, ..Lots::load(answers, reference) }.save(reference, answers);
    }
}

/// Books the lots that a report counts in `filled`, and whose fills a reset has lost, as one fill.
pub(crate) fn make_up_fills(
    reference: u128,
    fields: Fields<'_>,
    filled: u32,
    answers: &mut Answers<'_>,
) {
    let made_up = filled.saturating_sub(fields.last_qty());
    let Some(open) = answers.open_order(reference).filter(|it| it.filled < made_up) else { return };
    let fill =
        Fill::of(open.order, TradeId::default(), made_up - open.filled, fields.price(AVG_PX));
    Lots { made_up, ..Lots::load(answers, reference) }.save(reference, answers);
    answers.give(Answer::fill(reference, fill).with_reason("its reports were lost in a reset"));
}
