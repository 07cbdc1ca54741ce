//! Endpoint URLs. Each link takes the parameters that it knows, and any left over is an error.

use std::fmt::Display;
use std::net::{SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::Error;

/// `scheme://target?name=value&..`, part-way through being read.
#[derive(Debug)]
pub(crate) struct Url<'a> {
    pub(crate) text: &'a str,
    pub(crate) scheme: &'a str,
    pub(crate) target: &'a str,
    unread: Vec<(&'a str, &'a str)>,
    known: Vec<&'static str>,
}

impl<'a> Url<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, Error> {
        let mut url = Self { text, scheme: "", target: "", unread: vec![], known: vec![] };
        let Some((scheme, rest)) = text.split_once("://") else {
            return Err(url.error("it must start with shm://, rdma://, udp:// or tcp://"));
        };
        let (target, query) = rest.split_once('?').unwrap_or((rest, ""));
        (url.scheme, url.target) = (scheme, target);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let Some((name, value)) = pair.split_once('=') else {
                return Err(url.error(format!("`{pair}` has no value: write {pair}=VALUE")));
            };
            if url.unread.iter().any(|&(seen, _)| seen == name) {
                return Err(url.error(format!("`{name}` is given twice")));
            }
            url.unread.push((name, value));
        }
        Ok(url)
    }

    pub(crate) fn error(&self, problem: impl Into<String>) -> Error {
        Error::Endpoint { url: self.text.to_owned(), problem: problem.into() }
    }

    /// The target as `host:port`.
    pub(crate) fn socket_address(&self) -> Result<SocketAddr, Error> {
        let fault = |cause: &dyn Display| {
            self.error(format!("`{}` is not an ADDRESS:PORT ({cause})", self.target))
        };
        let mut found = self.target.to_socket_addrs().map_err(|cause| fault(&cause))?;
        found.next().ok_or_else(|| fault(&"the name has no address"))
    }

    fn take(&mut self, name: &'static str) -> Option<&'a str> {
        self.known.push(name);
        let at = self.unread.iter().position(|&(given, _)| given == name)?;
        Some(self.unread.remove(at).1)
    }

    /// Takes a parameter of any type that parses from text.
    pub(crate) fn value<T: FromStr<Err: Display>>(
        &mut self,
        name: &'static str,
    ) -> Result<Option<T>, Error> {
        let Some(text) = self.take(name) else { return Ok(None) };
        text.parse().map(Some).map_err(|cause| self.error(format!("{name}={text}: {cause}")))
    }

    /// Takes a whole number: decimal, `0x` hexadecimal, or with `k`, `m` or `g` for powers of 1,024.
    pub(crate) fn number<T: TryFrom<u64> + PartialOrd + Display>(
        &mut self,
        name: &'static str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, Error> {
        let Some(text) = self.take(name) else { return Ok(None) };
        let number = whole_number(text).and_then(|number| T::try_from(number).ok());
        number.filter(|number| range.contains(number)).map(Some).ok_or_else(|| {
            let (least, most) = (range.start(), range.end());
            self.error(format!("{name}={text}: give a whole number from {least} to {most}"))
        })
    }

    /// Refuses any parameter that the link did not take.
    pub(crate) fn finish(&self) -> Result<(), Error> {
        let Some((name, _)) = self.unread.first() else { return Ok(()) };
        let known = if self.known.is_empty() { "none".into() } else { self.known.join(", ") };
        Err(self.error(format!("unknown parameter `{name}`: this endpoint takes {known}")))
    }
}

fn whole_number(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok();
    }
    let (digits, shift) = [('k', 10), ('m', 20), ('g', 30)]
        .into_iter()
        .find_map(|(suffix, shift)| Some((text.strip_suffix(suffix)?, shift)))
        .unwrap_or((&text, 0));
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_in_each_spelling() {
        let mut url = Url::parse("shm://x?a=12&b=0xFFff&c=4M").unwrap();
        let read = ["a", "b", "c", "d"].map(|name| url.number(name, 0..=u64::MAX).unwrap());
        assert_eq!(read, [Some(12), Some(0xffff), Some(4 << 20), None]);
        url.finish().unwrap();
    }

    #[test]
    fn each_mistake_is_named() {
        let problem = |text| {
            let read = Url::parse(text).and_then(|mut url| {
                url.number("sl", 0..=15u8)?;
                url.finish()
            });
            read.unwrap_err().to_string()
        };
        assert!(problem("ticks").contains("must start with shm://"));
        assert!(problem("rdma://x?sl").contains("`sl` has no value"));
        assert!(problem("rdma://x?sl=1&sl=2").contains("`sl` is given twice"));
        assert!(problem("rdma://x?sl=16").contains("from 0 to 15"));
        assert!(problem("rdma://x?sl=99999999999999999g").contains("from 0 to 15"));
        assert!(problem("rdma://x?ls=1").contains("parameter `ls`: this endpoint takes sl"));
    }
}
