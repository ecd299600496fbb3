import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Kafka's own client, as a command: ADDRESS VERB NAME [ARGUMENTS].
 *
 * <p>The verbs that end in "-hex" are for programs. They write bytes in hexadecimal, and null as "-".
 */
public final class Client {
    private static final Duration PATIENCE = Duration.ofMinutes(1);

    private final String address;
    private final PrintStream out =
            new PrintStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out)), false, UTF_8);

    private Client(String address) {
        this.address = address;
    }

    public static void main(String[] args) throws InterruptedException {
        Client client = new Client(args[0]);
        try {
            client.run(args[1], args[2], List.of(args).subList(3, args.length));
            client.out.flush();
        } catch (ExecutionException | IOException | KafkaException error) {
            Throwable reason = error instanceof ExecutionException ? error.getCause() : error;
            System.err.println("services/run: " + reason.getMessage());
            System.exit(1);
        }
    }

    private void run(String verb, String name, List<String> rest)
            throws ExecutionException, InterruptedException, IOException {
        switch (verb) {
            case "topic" -> createTopic(name, Integer.parseInt(rest.get(0)), rest.subList(1, rest.size()));
            case "produce" -> produce(name, "none", line -> new ProducerRecord<>(name, line.getBytes(UTF_8)));
            case "produce-hex" -> produce(name, rest.get(0), line -> {
                String[] fields = line.split(" ", -1);
                return new ProducerRecord<>(name, fromHex(fields[0]), fromHex(fields[1]));
            });
            case "consume", "follow" -> consume(
                    name, verb.equals("follow"), r -> r.value() == null ? "" : new String(r.value(), UTF_8));
            case "consume-hex" -> consume(
                    name, false, r -> r.partition() + " " + r.timestamp() + " " + toHex(r.key()) + " " + toHex(r.value()));
            case "allow" -> allow(name, rest);
            case "offsets" -> printOffsets(name);
            default -> throw new IllegalArgumentException(verb);
        }
    }

    private void createTopic(String name, int partitions, List<String> settings)
            throws ExecutionException, InterruptedException {
        Map<String, String> configs = new HashMap<>();
        for (String setting : settings) {
            String[] pair = setting.split("=", 2);
            configs.put(pair[0], pair[1]);
        }
        try (Admin admin = admin()) {
            admin.createTopics(List.of(new NewTopic(name, partitions, (short) 1).configs(configs))).all().get();
        }
        // The controller answers before the broker leads the partitions.
        try (var consumer = consumer()) {
            consumer.endOffsets(partitions(consumer, name));
        }
    }

    private void produce(String topic, String codec, Function<String, ProducerRecord<byte[], byte[]>> parse)
            throws ExecutionException, InterruptedException, IOException {
        // The producer would wait a minute for a topic that doesn't exist.
        try (var consumer = consumer()) {
            partitions(consumer, topic);
        }
        Map<String, Object> config = Map.of("bootstrap.servers", address, "compression.type", codec);
        AtomicReference<Exception> failure = new AtomicReference<>();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (String line; failure.get() == null && (line = in.readLine()) != null; ) {
                producer.send(parse.apply(line), (sent, error) -> failure.compareAndSet(null, error));
            }
        }
        if (failure.get() != null) {
            throw new ExecutionException(failure.get());
        }
    }

    private void consume(String topic, boolean follow, Function<ConsumerRecord<byte[], byte[]>, String> show)
            throws InterruptedException {
        try (var consumer = consumer()) {
            List<TopicPartition> partitions = partitions(consumer, topic);
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
            long lastNews = System.nanoTime();
            while (follow || partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                var records = consumer.poll(Duration.ofMillis(100));
                if (follow || !records.isEmpty()) {
                    lastNews = System.nanoTime();
                } else if (System.nanoTime() - lastNews > PATIENCE.toNanos()) {
                    // Polling would go on for ever with no broker.
                    throw new KafkaException("the broker stopped before the end of " + topic);
                }
                for (var record : records) {
                    if (follow || record.offset() < ends.get(new TopicPartition(topic, record.partition()))) {
                        out.println(show.apply(record));
                    }
                }
                // This flushes, and notices a closed pipe.
                if (out.checkError()) {
                    return;
                }
            }
        }
    }

    /** Each right is "OPERATION TYPE NAME". A name that ends in "*" is a prefix. */
    private void allow(String user, List<String> rights) throws ExecutionException, InterruptedException {
        List<AclBinding> bindings = rights.stream().map(right -> right.split(" ")).map(words -> new AclBinding(
                new ResourcePattern(
                        ResourceType.fromString(words[1]),
                        words[2].replace("*", ""),
                        words[2].endsWith("*") ? PatternType.PREFIXED : PatternType.LITERAL),
                new AccessControlEntry("User:" + user, "*", AclOperation.fromString(words[0]), AclPermissionType.ALLOW)))
                .toList();
        try (Admin admin = admin()) {
            admin.createAcls(bindings).all().get();
            // The controller answers before the broker has them.
            while (!admin.describeAcls(AclBindingFilter.ANY).values().get().containsAll(bindings)) {
                Thread.sleep(20);
            }
        }
    }

    private void printOffsets(String group) throws ExecutionException, InterruptedException {
        try (Admin admin = admin()) {
            admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get().forEach((partition, at) -> {
                if (at != null) {
                    out.println(partition.topic() + " " + partition.partition() + " " + at.offset());
                }
            });
        }
    }

    /** Waits a little, since the topic may have been created a moment ago. */
    private static List<TopicPartition> partitions(KafkaConsumer<?, ?> consumer, String topic)
            throws InterruptedException {
        for (int attempt = 0; attempt < 30; attempt++) {
            var found = consumer.partitionsFor(topic);
            if (!found.isEmpty()) {
                return found.stream().map(info -> new TopicPartition(topic, info.partition())).toList();
            }
            Thread.sleep(100);
        }
        throw new KafkaException("there is no topic " + topic + ": services/run topic " + topic + " creates it");
    }

    private Admin admin() {
        return Admin.create(Map.<String, Object>of("bootstrap.servers", address));
    }

    private KafkaConsumer<byte[], byte[]> consumer() {
        Map<String, Object> config = Map.of(
                "bootstrap.servers", address,
                "isolation.level", "read_committed",
                "auto.offset.reset", "earliest",
                // Closing waits for the fetch that is under way.
                "fetch.max.wait.ms", 100);
        return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private static byte[] fromHex(String text) {
        return text.equals("-") ? null : HexFormat.of().parseHex(text);
    }

    private static String toHex(byte[] bytes) {
        return bytes == null ? "-" : HexFormat.of().formatHex(bytes);
    }
}
