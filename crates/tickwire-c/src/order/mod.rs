//! Plain requests, order sessions, and a gateway whose venue is written in C.

mod answer;
mod answers;
mod client;
mod control;
mod gateway;
mod gateway_event;
mod gateway_options;
mod listing;
mod server;
mod session;
mod session_event;
mod trading_state;
mod venue;
