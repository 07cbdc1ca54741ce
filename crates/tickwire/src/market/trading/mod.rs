//! Orders and execution reports.
