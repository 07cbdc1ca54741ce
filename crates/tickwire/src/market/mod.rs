//! Prices, ticks, orders and reports: ready-made payloads.
