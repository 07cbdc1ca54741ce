//! Tests of the lab, of set-up and of the report from cards.

mod cards;
mod lab;
mod setup;
