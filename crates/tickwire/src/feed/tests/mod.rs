//! A publisher and a subscriber together, with each packet's fate chosen by the test.

mod publishing;
mod runs;
mod sequencing;
