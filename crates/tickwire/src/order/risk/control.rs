//! Changes a running gateway's risk gate from any thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_queue::ArrayQueue;
use crossbeam_utils::CachePadded;

use super::Limits;
use crate::SendError;
use crate::market::{Instrument, Price};

#[derive(Debug)]
pub(crate) enum Update {
    Reference(Instrument, Price),
    Multiplier(Instrument, Price),
    Limits(Box<Limits>),
}

#[derive(Debug)]
struct Shared {
    tripped: CachePadded<AtomicBool>,
    updates: ArrayQueue<Update>,
}

/// The kill switch, and live changes to prices and limits, for any thread.
///
/// Changes wait in a queue of 16,384, and apply at the start of the gateway's next poll. They
/// are journalled, and hold after a restart unless the limits given at start-up have changed.
#[derive(Clone, Debug)]
pub struct RiskControl(Arc<Shared>);

impl RiskControl {
    pub(crate) fn new(capacity: usize, tripped: bool) -> Self {
        let tripped = CachePadded::new(AtomicBool::new(tripped));
        Self(Arc::new(Shared { tripped, updates: ArrayQueue::new(capacity) }))
    }

    /// Trips the kill switch. From now on every new order and replace is rejected, also after a
    /// restart. Cancels still get through. It is one atomic store, so a signal handler may call it.
    #[inline]
    pub fn trip(&self) {
        self.0.tripped.store(true, Ordering::SeqCst);
    }

    /// Lets orders through again.
    pub fn reset(&self) {
        self.0.tripped.store(false, Ordering::SeqCst);
    }

    /// Whether the kill switch is tripped.
    #[inline]
    pub fn is_tripped(&self) -> bool {
        self.0.tripped.load(Ordering::Acquire)
    }

    /// Sets an instrument's reference price, for the rest of the trading day at most. An absent
    /// price withdraws it.
    ///
    /// # Errors
    /// [`SendError::Full`] if the queue is.
    #[inline]
    pub fn try_set_reference_price(
        &self,
        instrument: Instrument,
        price: Price,
    ) -> Result<(), SendError> {
        self.push(Update::Reference(instrument, price))
    }

    /// Sets an instrument's multiplier. One that is absent or is not above 0 withdraws it.
    ///
    /// # Errors
    /// [`SendError::Full`] if the queue is.
    pub fn try_set_multiplier(
        &self,
        instrument: Instrument,
        multiplier: Price,
    ) -> Result<(), SendError> {
        self.push(Update::Multiplier(instrument, multiplier))
    }

    /// Replaces all the limits. Counts, and prices and multipliers that were set here, are kept.
    ///
    /// # Errors
    /// [`SendError::Full`] if the queue is.
    pub fn try_set_limits(&self, limits: Limits) -> Result<(), SendError> {
        self.push(Update::Limits(Box::new(limits)))
    }

    /// How many changes wait.
    #[inline]
    pub(crate) fn waiting(&self) -> usize {
        if self.0.updates.is_empty() { 0 } else { self.0.updates.len() }
    }

    pub(crate) fn take(&self) -> Option<Update> {
        self.0.updates.pop()
    }

    #[inline]
    fn push(&self, update: Update) -> Result<(), SendError> {
        self.0.updates.push(update).map_err(|_| SendError::Full)
    }
}
