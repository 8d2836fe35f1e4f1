#!/usr/bin/env bash
# Apache Kafka on 127.0.0.1, for tests. install.sh says what it needs.
# usage: broker.sh [install|start|launch|stop|crash|destroy|tool COMMAND...]
#   launch = start without waiting; crash = kill -9 the broker, data kept
#   destroy = kill -9 all; tool = run java, javac, keytool or openssl with Kafka's jars at hand
# KAFKA_VERSION      a release from 3.6 on, in KRaft mode, or 2.3.1, with ZooKeeper
# KAFKA_PORT, CONTROLLER_PORT (also ZooKeeper's) and KAFKA_RUN (data, logs, and any classes/ of its own)
#                    let several brokers run side by side
# KAFKA_NODE, KAFKA_ROLES   for a cluster, whose controller is node 1
# KAFKA_EXTRA        lines that override the properties below
# KAFKA_FORMAT       more arguments for formatting the storage, such as --add-scram
set -euo pipefail
VERSION=${KAFKA_VERSION:-4.4.0}
LIB=${KAFKA_LIB:-${XDG_CACHE_HOME:-$HOME/.cache}/askwise-test-kafka}/$VERSION
RUN=${KAFKA_RUN:-$LIB/run}
PORT=${KAFKA_PORT:-19092} CONTROLLER=${CONTROLLER_PORT:-19093}
NODE=${KAFKA_NODE:-1} ROLES=${KAFKA_ROLES:-broker,controller}
PATH=$LIB/jdk/bin:$PATH
# These JVMs live for minutes, so a quick start matters more than peak speed.
JAVA=(java -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData
  -Djava.net.preferIPv4Stack=true -Dorg.slf4j.simpleLogger.showDateTime=true
  -Dzookeeper.sasl.client=false -Dzookeeper.jmx.log4j.disable=true -cp "$LIB/*:$RUN/classes")

install() { [ -f "$LIB/.ok" ] || bash "$(dirname "$0")/install.sh" "$VERSION" "$LIB"; }
has_zookeeper() { [ "$VERSION" = 2.3.1 ]; }
command_of() { if [ -d /proc/self ]; then tr '\0' ' ' <"/proc/$1/cmdline"; else ps -ww -p "$1" -o command=; fi; }
alive() { [ -f "$RUN/$1.pid" ] && [[ $(command_of "$(cat "$RUN/$1.pid")" 2>/dev/null) == *"$RUN/$1.properties"* ]]; }
end() { if alive "$1"; then kill "-$2" "$(cat "$RUN/$1.pid")"; while alive "$1"; do sleep .1; done; fi; rm -f "$RUN/$1.pid"; }
spawn() { # name heap class
  alive "$1" && return
  : >"$RUN/$1.log"
  "${JAVA[@]}" -Xms128m "-Xmx$2" "$3" "$RUN/$1.properties" </dev/null >>"$RUN/$1.log" 2>&1 &
  echo $! >"$RUN/$1.pid"
  until alive "$1" || ! kill -0 $! 2>/dev/null; do sleep .02; done  # at first it is a copy of this shell
}
await() { # name ready-line
  for _ in $(seq 600); do
    grep -q "$2" "$RUN/$1.log" && return
    kill -0 "$(cat "$RUN/$1.pid")" 2>/dev/null || break
    sleep .2
  done
  tail -30 "$RUN/$1.log" >&2; return 1
}

broker_properties() {
  cat <<P
listeners=PLAINTEXT://127.0.0.1:$PORT
listener.security.protocol.map=PLAINTEXT:PLAINTEXT
log.dirs=$RUN/data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=16777216
log.initial.task.delay.ms=1000
log.retention.check.interval.ms=1000
log.index.size.max.bytes=1048576
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=6000
${KAFKA_EXTRA:-}
P
}
chosen() { broker_properties | sed -n "s/^$1=//p" | tail -1; }
kraft_properties() { # the controller's listener joins those that KAFKA_EXTRA chose
  local listeners=CONTROLLER://127.0.0.1:$CONTROLLER
  case $ROLES in
    broker) listeners=$(chosen listeners);;
    broker,controller) listeners=$(chosen listeners),$listeners;;
  esac
  cat <<P
node.id=$NODE
process.roles=$ROLES
controller.quorum.voters=1@127.0.0.1:$CONTROLLER
controller.listener.names=CONTROLLER
listeners=$listeners
listener.security.protocol.map=CONTROLLER:PLAINTEXT,$(chosen listener.security.protocol.map)
P
}
prepare_kraft() {
  { broker_properties; kraft_properties; } >"$RUN/kafka.properties"
  [ -f "$RUN/data/meta.properties" ] && return
  local more; read -ra more <<<"${KAFKA_FORMAT:-}"
  "${JAVA[@]}" kafka.tools.StorageTool format -t YXNrd2lzZS10ZXN0LWlkcw -c "$RUN/kafka.properties" \
    ${more[@]+"${more[@]}"} >"$RUN/format.log" 2>&1 || { tail -30 "$RUN/format.log" >&2; return 1; }
}
prepare_zookeeper() {
  printf '%s\n' "dataDir=$RUN/zk" "clientPort=$CONTROLLER" clientPortAddress=127.0.0.1 tickTime=1000 >"$RUN/zk.properties"
  printf '%s\n' broker.id=1 "zookeeper.connect=127.0.0.1:$CONTROLLER" zookeeper.session.timeout.ms=6000 \
    "$(broker_properties)" >"$RUN/kafka.properties"
  spawn zk 128m org.apache.zookeeper.server.ZooKeeperServerMain
  await zk 'binding to port'
}
launch() {
  alive kafka && return  # it may be reading the properties that would be written again
  install; mkdir -p "$RUN"
  if has_zookeeper; then prepare_zookeeper; else prepare_kraft; fi
  spawn kafka 512m kafka.Kafka
}

case ${1:-start} in
  install) install;;
  launch) launch;;
  start) launch; await kafka 'Kafka Server started\|KafkaServer id=1\] started'; echo "127.0.0.1:$PORT";;
  stop) end kafka TERM; end zk TERM;;
  crash) end kafka KILL; if has_zookeeper; then sleep 7.5; fi;;  # its session there must expire first
  destroy) end kafka KILL; end zk KILL;;
  tool) install; CLASSPATH="$LIB/*" "${@:2}";;
  *) echo "usage: $0 install|start|launch|stop|crash|destroy|tool" >&2; exit 2;;
esac
