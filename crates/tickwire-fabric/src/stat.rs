//! Writes what [`tickwire::stats::running`] reads in Prometheus's text format.

use std::collections::BTreeMap;

use tickwire::stats::Endpoint;

const QUANTILES: [f64; 4] = [0.5, 0.99, 0.999, 1.0];

/// One metric's lines. The format wants them together, under one `HELP` and one `TYPE`.
#[derive(Default)]
struct Families(BTreeMap<String, String>);

impl Families {
    fn open(&mut self, name: &str, kind: &str, help: &str) -> &mut String {
        let help = if help.is_empty() { name } else { help };
        let help = help.replace('\\', r"\\").replace('\n', r"\n");
        let header = || format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        self.0.entry(name.to_owned()).or_insert_with(header)
    }
}

/// The endpoints' counters as `tickwire_ROLE_NAME`, and each histogram as a summary in seconds.
/// The labels are `url`, `pid` and `serial`, which tells apart the endpoints of one process.
pub fn prometheus(endpoints: &[Endpoint]) -> String {
    let mut families = Families::default();
    let count = families.open("tickwire_endpoints", "gauge", "Endpoints that are running.");
    *count += &format!("tickwire_endpoints {}\n", endpoints.len());
    for endpoint in endpoints {
        let url = endpoint.url.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let labels =
            format!(r#"url="{url}",pid="{}",serial="{}""#, endpoint.process, endpoint.serial);
        let metric = |name: &str| identifier(&format!("tickwire_{}_{name}", endpoint.role));

        for counter in &endpoint.counters {
            let (name, value) = match counter.name.strip_suffix("_nanos") {
                Some(stem) => (format!("{stem}_seconds"), seconds(counter.value as f64)),
                None => (counter.name.clone(), counter.value.to_string()),
            };
            let (name, kind) = match counter.is_gauge {
                true => (metric(&name), "gauge"),
                false => (metric(&name) + "_total", "counter"),
            };
            *families.open(&name, kind, &counter.help) += &format!("{name}{{{labels}}} {value}\n");
        }
        for (name, histogram) in &endpoint.latencies {
            let (negative, name) = (metric(name) + "_negative_total", metric(name) + "_seconds");
            let lines = families.open(&name, "summary", "Latency since the endpoint was opened.");
            let count = histogram.count();
            for quantile in QUANTILES {
                let nanos = histogram.percentile(quantile * 100.0) as f64;
                let value = seconds(if count == 0 { f64::NAN } else { nanos });
                *lines += &format!("{name}{{{labels},quantile=\"{quantile}\"}} {value}\n");
            }
            let sum = if count == 0 { 0.0 } else { histogram.mean() * count as f64 };
            *lines += &format!("{name}_sum{{{labels}}} {}\n", seconds(sum));
            *lines += &format!("{name}_count{{{labels}}} {count}\n");
            *families.open(
                &negative,
                "counter",
                "Samples below zero: the hosts' clocks disagree.",
            ) += &format!("{negative}{{{labels}}} {}\n", histogram.negative());
        }
    }
    families.0.into_values().collect()
}

fn seconds(nanos: f64) -> String {
    (nanos / 1e9).to_string()
}

/// A metric's name. Prometheus takes a lone `b` for bytes, so the feed's lines are spelt out.
fn identifier(text: &str) -> String {
    let name = text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    name.replace("_a_", "_linea_").replace("_b_", "_lineb_")
}
