# Sentinel keeps the current master in this file, so the first member is master only at the start.
set -eu

if [ ! -s sentinel.conf ]; then
  cat >sentinel.conf <<CONFIG
bind $BIND
port $SENTINEL_PORT
requirepass "$REDISCLI_AUTH"
sentinel resolve-hostnames yes
sentinel announce-hostnames yes
sentinel announce-ip $SELF
sentinel monitor demur ${MEMBERS%% *} $REDIS_PORT 2
sentinel auth-pass demur "$REDISCLI_AUTH"
sentinel down-after-milliseconds demur 3000
sentinel failover-timeout demur 10000
CONFIG
fi
exec redis-server sentinel.conf --sentinel
