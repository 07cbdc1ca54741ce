//! Tick files and captures in, paced messages out.
