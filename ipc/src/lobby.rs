//! The connections that have yet to sign in. The oldest makes way, so that stalled peers cannot lock others out.

use std::collections::VecDeque;

use tokio::sync::oneshot;

pub struct Lobby {
    places: VecDeque<oneshot::Sender<()>>,
    size: usize,
}

impl Lobby {
    pub fn new(size: usize) -> Self {
        Self { places: VecDeque::new(), size }
    }

    /// What it gives resolves when the connection must go. A connection that has signed in drops it.
    pub fn enter(&mut self) -> oneshot::Receiver<()> {
        if self.places.len() >= self.size {
            self.places.retain(|place| !place.is_closed());
            self.places.drain(..(self.places.len() + 1).saturating_sub(self.size));
        }
        let (place, displaced) = oneshot::channel();
        self.places.push_back(place);
        displaced
    }
}
