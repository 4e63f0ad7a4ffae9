//! Amounts of what a node has and a pod asks for.

use std::collections::BTreeMap;

use drover_api::units;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

pub(crate) const CPU: &str = "cpu";
pub(crate) const MEMORY: &str = "memory";
pub(crate) const STORAGE: &str = "ephemeral-storage";
pub(crate) const PODS: &str = "pods";
pub(crate) const HUGE_PAGES_PREFIX: &str = "hugepages-";
/// A usual machine has 4 GiB for each CPU.
pub(crate) const BYTES_PER_CPU_THOUSANDTH: u64 = (4 << 30) / 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub cpu_thousandths: u64,
    pub memory_bytes: u64,
    pub storage_bytes: u64,
    pub pods: u64,
    /// Devices and huge pages.
    pub extended: BTreeMap<String, u64>,
}

impl Resources {
    /// Of a Node's allocatable or capacity. What cannot be read counts as none.
    pub fn of(quantities: &BTreeMap<String, Quantity>) -> Self {
        let mut resources = Self::default();
        for (name, quantity) in quantities {
            resources.set(name, amount(name, quantity).unwrap_or(0));
        }
        resources
    }

    pub(crate) fn get(&self, name: &str) -> u64 {
        match name {
            CPU => self.cpu_thousandths,
            MEMORY => self.memory_bytes,
            STORAGE => self.storage_bytes,
            PODS => self.pods,
            _ => self.extended.get(name).copied().unwrap_or(0),
        }
    }

    pub(crate) fn set(&mut self, name: &str, amount: u64) {
        match name {
            CPU => self.cpu_thousandths = amount,
            MEMORY => self.memory_bytes = amount,
            STORAGE => self.storage_bytes = amount,
            PODS => self.pods = amount,
            _ if amount == 0 => drop(self.extended.remove(name)),
            _ => drop(self.extended.insert(name.into(), amount)),
        }
    }

    /// drover knows no prices, so size stands for them.
    pub(crate) fn cost(&self) -> u64 {
        self.cpu_thousandths.saturating_add(self.memory_bytes / BYTES_PER_CPU_THOUSANDTH)
    }

    /// Stops at zero, since a node can be overcommitted.
    pub(crate) fn take(&mut self, asked: &Self) {
        self.cpu_thousandths = self.cpu_thousandths.saturating_sub(asked.cpu_thousandths);
        self.memory_bytes = self.memory_bytes.saturating_sub(asked.memory_bytes);
        self.storage_bytes = self.storage_bytes.saturating_sub(asked.storage_bytes);
        self.pods = self.pods.saturating_sub(asked.pods);
        for (name, amount) in &asked.extended {
            self.set(name, self.get(name).saturating_sub(*amount));
        }
    }

    /// The first resource of which more is asked than there is.
    #[inline]
    pub(crate) fn lacks<'r>(&self, asked: &'r Self) -> Option<&'r str> {
        if asked.cpu_thousandths > self.cpu_thousandths {
            Some(CPU)
        } else if asked.memory_bytes > self.memory_bytes {
            Some(MEMORY)
        } else if asked.storage_bytes > self.storage_bytes {
            Some(STORAGE)
        } else if asked.pods > self.pods {
            Some(PODS)
        } else {
            asked.extended.iter().find(|(name, amount)| **amount > self.get(name)).map(|(name, _)| name.as_str())
        }
    }

    /// How many times `asked` fits.
    pub(crate) fn holds(&self, asked: &Self) -> u64 {
        let basic = [
            (self.cpu_thousandths, asked.cpu_thousandths),
            (self.memory_bytes, asked.memory_bytes),
            (self.storage_bytes, asked.storage_bytes),
            (self.pods, asked.pods),
        ];
        let extended = asked.extended.iter().map(|(name, amount)| (self.get(name), *amount));
        basic.into_iter().chain(extended).filter_map(|(has, each)| has.checked_div(each)).min().unwrap_or(u64::MAX)
    }
}

/// In thousandths for CPU and in whole units otherwise, rounded up.
pub(crate) fn amount(resource: &str, quantity: &Quantity) -> Option<u64> {
    let thousandths = units::thousandths(&quantity.0).or_else(|| with_exponent(&quantity.0))?;
    if resource == CPU { thousandths } else { thousandths.div_ceil(1000) }.try_into().ok()
}

/// The API server keeps a spelling such as 129e6.
fn with_exponent(quantity: &str) -> Option<u128> {
    let (number, exponent) = quantity.split_once(['e', 'E'])?;
    let (thousandths, exponent) = (units::thousandths(number)?, exponent.parse::<i32>().ok()?);
    let scale = 10u128.checked_pow(exponent.unsigned_abs())?;
    if exponent < 0 { Some(thousandths.div_ceil(scale)) } else { thousandths.checked_mul(scale) }
}
