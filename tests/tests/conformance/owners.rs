//! Shared memory is trusted only from this user, from root, or from a group that the URL names.

mod netns {
    use tickwire::feed::{Publisher, Subscriber};
    use tickwire::order::{Client, Server};
    use tickwire_tests::{PATIENCE, shm_url};

    #[test]
    #[ignore = "needs root, to give a file to another user"]
    fn a_strangers_feed_or_server_is_refused_until_its_group_is_named() {
        let url = shm_url();
        let _ends = (Publisher::open(&url).unwrap(), Server::open(&url).unwrap());
        for kind in ["feed", "conn"] {
            let path = url.replace("shm://", &format!("/dev/shm/tickwire.{kind}."));
            std::os::unix::fs::chown(path, Some(4242), Some(4343)).unwrap();
        }
        let dialled = Client::open(&url).unwrap().wait_connected(PATIENCE);
        for refusal in [Subscriber::open(&url).unwrap_err(), dialled.unwrap_err()] {
            let advice = "belongs to user 4242: if you trust it, add `group=4343`";
            assert!(refusal.to_string().contains(advice), "{refusal}");
        }
        Subscriber::open(&format!("{url}?group=4343")).unwrap();
    }
}
