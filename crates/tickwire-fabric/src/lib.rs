//! Host checks and subnet manager plans.
