import java.io.BufferedReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Makes topics of two partitions, and fills the first with a file's orders, each with its key and time: `Load BROKER FILE TOPIC...`. */
public class Load {
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "batch.size", 500_000, "linger.ms", 100);
        try (Admin admin = Admin.create(settings)) {
            // The orders are years old.
            Map<String, String> forEver = Map.of("retention.ms", "-1");
            admin.createTopics(Arrays.stream(args).skip(2).map(name -> new NewTopic(name, 2, (short) 1).configs(forEver)).toList())
                    .all()
                    .get();
        }
        try (KafkaProducer<String, String> producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
                BufferedReader lines = Files.newBufferedReader(Path.of(args[1]))) {
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                StreamsJob.Order order = StreamsJob.READER.readValue(line);
                producer.send(new ProducerRecord<>(args[2], null, order.eventTime, order.orderId, line));
            }
        }
    }
}
