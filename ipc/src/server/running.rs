//! The calls that one connection has running. Most clients make one at a time, and that one needs no bookkeeping.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures::{StreamExt, stream::FuturesUnordered};

pub(super) struct Running<F> {
    first: Option<Pin<Box<F>>>,
    others: FuturesUnordered<Pin<Box<F>>>,
}

impl<F> Default for Running<F> {
    fn default() -> Self {
        Self { first: None, others: FuturesUnordered::new() }
    }
}

impl<F: Future> Running<F> {
    pub(super) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.others.len()
    }

    /// Calls start in the order in which they were pushed.
    pub(super) fn push(&mut self, call: Pin<Box<F>>) {
        if self.len() == 0 { self.first = Some(call) } else { self.others.push(call) }
    }

    /// The outcome of any call that has ended, or `None` if none is running.
    pub(super) fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<F::Output>> {
        if let Some(Poll::Ready(outcome)) = self.first.as_mut().map(|call| call.as_mut().poll(context)) {
            self.first = None;
            return Poll::Ready(Some(outcome));
        }
        match (&self.first, self.others.is_empty()) {
            (_, false) => self.others.poll_next_unpin(context),
            (Some(_), true) => Poll::Pending,
            (None, true) => Poll::Ready(None),
        }
    }
}
