import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Comparator;
import java.util.PriorityQueue;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * The order-timeout job on Kafka Streams, exactly once: `StreamsJob BROKER IN OUT FOLDER EVENTS`.
 *
 * <p>It is spared what it can be: the input is keyed by order, its store is in memory, and its deadlines are a plain heap, which
 * a real job would rebuild from the store at a start.
 */
public class StreamsJob {
    private static final long DEADLINE_MS = 1_800_000;
    private static final long DISORDER_MS = 5_000;
    static final ObjectReader READER = new ObjectMapper().readerFor(Order.class);

    public static class Order {
        public String orderId;
        public String userId;
        public String eventType;
        public long amount;
        public long eventTime;
    }

    record Due(long time, String order) {}

    static class Deadline implements Processor<String, byte[], String, byte[]> {
        private final PriorityQueue<Due> deadlines = new PriorityQueue<>(Comparator.comparingLong(Due::time));
        private final CountDownLatch unread;
        private ProcessorContext<String, byte[]> context;
        private KeyValueStore<String, String> waiting;

        Deadline(CountDownLatch unread) {
            this.unread = unread;
        }

        @Override
        public void init(ProcessorContext<String, byte[]> given) {
            context = given;
            waiting = context.getStateStore("waiting");
            context.schedule(Duration.ofSeconds(1), PunctuationType.STREAM_TIME, now -> {
                while (!deadlines.isEmpty() && deadlines.peek().time() < now - DISORDER_MS) {
                    Due due = deadlines.poll();
                    String fields = waiting.get(due.order());
                    if (fields != null) {
                        close("timed_out", due.order(), fields, due.time());
                    }
                }
            });
        }

        @Override
        public void process(Record<String, byte[]> record) {
            Order event;
            try {
                event = READER.readValue(record.value());
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            if (event.eventType.equals("CREATE")) {
                waiting.put(event.orderId, fieldsOf(event));
                deadlines.add(new Due(event.eventTime + DEADLINE_MS, event.orderId));
            } else {
                String fields = waiting.get(event.orderId);
                if (fields == null) {
                    write("unmatched", event.orderId, fieldsOf(event), event.eventTime);
                } else {
                    close("completed", event.orderId, fields, event.eventTime);
                }
            }
            unread.countDown();
        }

        private static String fieldsOf(Order order) {
            return "\"userId\":\"" + order.userId + "\",\"amount\":" + order.amount + ",\"time\":" + order.eventTime;
        }

        private void close(String outcome, String order, String fields, long time) {
            waiting.put(order, null);
            write(outcome, order, fields, time);
        }

        private void write(String outcome, String order, String fields, long time) {
            String line = "{\"outcome\":\"" + outcome + "\",\"key\":\"" + order + "\"," + fields + "}";
            context.forward(new Record<>(order, line.getBytes(StandardCharsets.UTF_8), time));
        }
    }

    public static void main(String[] args) throws Exception {
        CountDownLatch unread = new CountDownLatch(Integer.parseInt(args[4]));
        Topology topology = new Topology()
                .addSource("in", Serdes.String().deserializer(), Serdes.ByteArray().deserializer(), args[1])
                .addProcessor("deadline", () -> new Deadline(unread), "in")
                .addStateStore(Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("waiting"), Serdes.String(), Serdes.String()), "deadline")
                .addSink("out", args[2], Serdes.String().serializer(), Serdes.ByteArray().serializer(), "deadline");
        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("application.id", args[2]);
        settings.put("state.dir", args[3]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", "1000");
        settings.put("consumer.max.poll.records", "10000");
        settings.put("producer.batch.size", "500000");
        settings.put("producer.transaction.timeout.ms", "600000");
        try (KafkaStreams streams = new KafkaStreams(topology, settings)) {
            streams.start();
            unread.await();
        }
    }
}
