//! One suite that every link must pass, through the public feed and order API alone.

mod feed;
mod handles;
mod orders;
mod owners;
mod quiet;
mod sockets;

use tickwire_tests::{CountingAllocator, free_port, rdma_address, shm_url};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Fresh endpoints on one kind of link, with rings small enough to wrap many times.
struct Links {
    feed: String,
    /// How many subscribers can share `feed`.
    fan_out: usize,
    orders: String,
}

fn shared_memory() -> Links {
    let url = format!("{}?ring=32k", shm_url());
    Links { feed: url.clone(), fan_out: 2, orders: url }
}

fn sockets() -> Links {
    let port = free_port();
    let feed = format!("udp://127.0.0.1:{port}?buffer=64k");
    Links { feed, fan_out: 1, orders: format!("tcp://127.0.0.1:{port}") }
}

fn multicast() -> Links {
    tickwire_tests::enter_network_namespace();
    let feed = "udp://239.77.0.1:5000?local=127.0.0.1&buffer=64k".to_owned();
    Links { feed, fan_out: 2, orders: "tcp://[::1]:7000".to_owned() }
}

fn verbs(address: &str, query: &str) -> Links {
    let port = free_port();
    let [high, low] = port.to_be_bytes();
    Links {
        feed: format!("rdma://239.77.{high}.{low}?local={address}&{query}&depth=64"),
        fan_out: 2,
        orders: format!("rdma://{address}:{port}?{query}&depth=4"),
    }
}

fn on_device(test: fn(&Links)) {
    let query = std::env::var("TICKWIRE_TEST_QUERY").unwrap_or("sl=0&pkey-index=0".into());
    test(&verbs(&rdma_address(), &query));
}

fn on_model(link: tickwire_model::Link, query: &str, test: fn(&Links)) {
    let setup = tickwire_model::Setup::new(link, 1);
    tickwire_model::run(setup, |fabric| {
        test(&verbs("127.0.0.1", query));
        if tickwire_tests::role().is_none() {
            assert_eq!(fabric.counters().receiver_not_ready, 0);
        }
    });
}

/// Declares every test. `$run` is given each, and calls it with fresh links.
macro_rules! suite {
    ($run:expr $(, $attribute:meta)?) => {
        suite!(@quick $run $(, $attribute)?);
        suite!(@one $run, [$($attribute)?],
            orders::a_hundred_thousand_orders_pass_a_shallow_ring_with_no_allocation);
    };
    (@quick $run:expr $(, $attribute:meta)?) => {
        suite!(@each $run, [$($attribute)?],
            feed::every_size_arrives_whole_and_in_order,
            feed::a_message_above_the_limit_is_refused_and_uses_no_sequence,
            feed::loss_before_the_first_message_is_an_exact_gap,
            feed::a_subscriber_that_does_not_poll_holds_nobody_up_and_learns_what_it_missed,
            feed::a_killed_publisher_goes_stale_and_its_successor_is_a_restart,
            feed::another_stream_is_counted_and_not_delivered,
            feed::the_feed_path_does_not_allocate,
            orders::requests_in_flight_are_matched_by_id,
            orders::every_size_is_echoed_and_one_more_is_refused,
            orders::one_server_serves_many_clients_and_sends_unasked,
            orders::a_deadline_ends_a_request_and_the_late_answer_is_marked,
            orders::a_killed_server_leaves_requests_in_doubt_and_nothing_is_sent_again,
            orders::keepalives_find_a_frozen_peer_on_either_side,
            orders::an_endpoint_has_one_server,
        );
    };
    (@each $run:expr, $attributes:tt, $($area:ident::$test:ident,)+) => {
        $(suite!(@one $run, $attributes, $area::$test);)+
    };
    (@one $run:expr, [$($attribute:meta)?], $area:ident::$test:ident) => {
        #[test]
        $(#[$attribute])?
        fn $test() {
            let run: fn(fn(&crate::Links)) = $run;
            run(crate::$area::$test);
        }
    };
}

mod shm {
    suite!(|test| test(&crate::shared_memory()));
}

mod kernel {
    suite!(|test| test(&crate::sockets()));
}

mod netns {
    suite!(|test| test(&crate::multicast()), ignore = "needs root, to make a network namespace");
}

mod rdma {
    suite!(crate::on_device, ignore = "needs an RDMA device: run `cargo xtask test rdma`");
}

mod model {
    macro_rules! suites {
        ($($name:ident: $link:ident, $query:literal;)+) => {$(
            mod $name {
                suite!(
                    @quick |test| crate::on_model(tickwire_model::Link::$link, $query, test),
                    ignore = "needs libmlx5: run `cargo xtask test model`"
                );
            }
        )+};
    }

    suites! {
        infiniband: InfiniBand, "sl=0&pkey-index=0";
        infiniband_direct: InfiniBand, "sl=0&pkey-index=0&datapath=mlx5";
        roce: Roce, "sl=3&pkey-index=0";
    }

    // The longest test runs once, on the path whose counters are Tickwire's own.
    mod roce_direct {
        suite!(
            |test| crate::on_model(
                tickwire_model::Link::Roce,
                "sl=3&pkey-index=0&datapath=mlx5",
                test
            ),
            ignore = "needs libmlx5: run `cargo xtask test model`"
        );
    }
}
