//! Selects the smallest items of a stream that is too long to keep.

use std::cmp::Ordering;

pub struct Least<T, F> {
    count: usize,
    order: F,
    /// Up to twice `count` candidates, so that thinning them out takes constant time for each.
    items: Vec<T>,
    /// An item that is known not to be among the least.
    bar: Option<T>,
}

impl<T: Copy, F: Fn(&T, &T) -> Ordering> Least<T, F> {
    pub fn new(count: usize, order: F) -> Self {
        Self { count, order, items: Vec::new(), bar: None }
    }

    pub fn offer(&mut self, item: T) {
        if self.bar.is_some_and(|bar| (self.order)(&item, &bar).is_ge()) {
            return;
        }
        self.items.push(item);
        if self.items.len() > 2 * self.count {
            self.bar = Some(*self.items.select_nth_unstable_by(self.count, &self.order).1);
            self.items.truncate(self.count);
        }
    }

    pub fn into_sorted(mut self) -> Vec<T> {
        self.items.sort_unstable_by(&self.order);
        self.items.truncate(self.count);
        self.items
    }
}
