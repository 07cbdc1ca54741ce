# The functions that run tests inside a guest. The host sets `limit` and appends the calls.
passed=0
failed=0

# run_test PACKAGE PROGRAM NAME
run_test() {
  local start=$SECONDS
  cd "$1" || exit
  if CARGO_MANIFEST_DIR=$1 timeout -k 5 "$limit" "$2" --include-ignored --exact "$3" --nocapture \
    >/tmp/test.log 2>&1 && grep -q '^test result: ok. 1 passed' /tmp/test.log; then
    echo "test $3 ... ok ($((SECONDS - start)) s)"
    passed=$((passed + 1))
  else
    echo "test $3 ... FAILED ($((SECONDS - start)) s of at most $limit)"
    tail -n 100 /tmp/test.log
    echo "$3" >>"$SCRATCH/failed"
    failed=$((failed + 1))
  fi
  if [[ $3 == *guest::* || $2 == */guest-* ]]; then
    tc qdisc del dev eth0 root 2>/dev/null
    ip link set eth0 up
    ip address replace "$TICKWIRE_TEST_ADDRESS/24" dev eth0
    local port=/sys/class/infiniband/$TICKWIRE_TEST_DEVICE/ports/1
    for _ in {1..100}; do grep -q ACTIVE "$port/state" && break || sleep 0.1; done
  fi
}

finish() {
  echo "guest: $passed passed, $failed failed"
  ((failed == 0))
}
