//! SplitMix64, written out so that no dependency's upgrade changes what a seed means.

use jiff::SignedDuration;

pub struct Rng(u64);

impl Rng {
    /// Delays are multiples of this, so that things often happen at the same moment.
    pub const GRAIN: SignedDuration = SignedDuration::from_millis(100);

    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound.max(1) as u64) as usize
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let choices: Vec<T> = choices.into_iter().collect();
        let index = self.below(choices.len());
        choices.into_iter().nth(index)
    }

    /// Mostly short, and now and then up to `longest`.
    pub fn delay(&mut self, longest: SignedDuration) -> SignedDuration {
        let grains = (longest.as_millis() / Self::GRAIN.as_millis()) as usize;
        let bound = if self.percent(15) { grains } else { grains.min(3) };
        Self::GRAIN * (1 + self.below(bound) as i32)
    }
}
