//! Seeded choices.

use std::ops::RangeInclusive;
use std::time::Duration;

pub struct Dice(pub u64);

impl Dice {
    /// SplitMix64.
    fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// However much it is used, later choices of this one stay the same.
    pub fn fork(&mut self) -> Self {
        Self(self.roll())
    }

    pub fn among(&mut self, range: RangeInclusive<u64>) -> u64 {
        range.start() + self.roll() % (range.end() - range.start() + 1)
    }

    pub fn seconds(&mut self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_secs(self.among(range))
    }

    pub fn shuffled<T>(&mut self, mut all: Vec<T>) -> Vec<T> {
        all.sort_by_cached_key(|_| self.roll());
        all
    }
}
