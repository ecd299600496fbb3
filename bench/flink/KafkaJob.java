import java.io.IOException;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectReader;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The order-timeout job from Kafka to Kafka, exactly once, to the input's end: `KafkaJob BROKER IN OUT FOLDER`. */
public class KafkaJob {
    static class Orders extends AbstractDeserializationSchema<OrderJob.Order> {
        private static final ObjectReader READER = new ObjectMapper().readerFor(OrderJob.Order.class);

        @Override
        public OrderJob.Order deserialize(byte[] message) throws IOException {
            return READER.readValue(message);
        }
    }

    public static void main(String[] args) throws Exception {
        StreamExecutionEnvironment env = Local.environment("hashmap", args[3], 2);
        KafkaSource<OrderJob.Order> source = KafkaSource.<OrderJob.Order>builder()
                .setBootstrapServers(args[0])
                .setTopics(args[1])
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setBounded(OffsetsInitializer.latest())
                .setValueOnlyDeserializer(new Orders())
                .setProperty("max.poll.records", "10000")
                .build();
        KafkaSink<String> sink = KafkaSink.<String>builder()
                .setBootstrapServers(args[0])
                .setRecordSerializer(KafkaRecordSerializationSchema.<String>builder()
                        .setTopic(args[2])
                        .setValueSerializationSchema(new SimpleStringSchema())
                        .build())
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(args[2])
                .setProperty("transaction.timeout.ms", "600000")
                .setProperty("batch.size", "500000")
                .setProperty("linger.ms", "100")
                .build();
        OrderJob.outcomes(env.fromSource(source, OrderJob.watermarks(), "orders")).sinkTo(sink);
        env.execute();
    }
}
