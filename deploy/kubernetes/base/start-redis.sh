# Join whichever master the Sentinels name. This pod's own Sentinel may have missed a failover, so
# it is asked last.
set -eu

named_master() {
  for member in $(printf '%s\n' $MEMBERS | grep -vxF "$SELF") "$SELF"; do
    if answer=$(redis-cli -h "$member" -p "$SENTINEL_PORT" -t 2 -e \
      sentinel get-master-addr-by-name demur); then
      echo "$answer" | head -n 1
      return
    fi
  done
  return 1
}

until master=$(named_master); do sleep 1; done

# From standard input, to keep the password out of the process list.
exec redis-server - <<CONFIG
bind $BIND
port $REDIS_PORT
requirepass "$REDISCLI_AUTH"
masterauth "$REDISCLI_AUTH"
replica-announce-ip $SELF
appendonly yes
appendfsync always
save ""
maxmemory 2gb
maxmemory-policy noeviction
repl-diskless-sync-delay 0
$([ "$master" = "$SELF" ] || echo "replicaof $master $REDIS_PORT")
CONFIG
