#!/bin/sh
# barrier NAME: returns when every guest has called it. Fails if one ends without doing so.
name=${1:?usage: barrier NAME}
: >"/run/lab/barrier.$name.$HOST"
other=$((HOSTS + 1 - HOST))
until [ -e "/run/lab/barrier.$name.$other" ]; do
  if [ -s "/run/lab/status.$other" ] && [ ! -e "/run/lab/barrier.$name.$other" ]; then
    echo "barrier $name: guest $other ended without reaching it" >&2
    exit 1
  fi
  sleep 0.2
done
