import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Has the broker refuse a topic's segment.bytes as hosted services do, if the topic's name asks for that. */
public final class SegmentPolicy implements CreateTopicPolicy {
    /** Confluent Cloud's. */
    private static final long SMALLEST_BYTES = 50 << 20;

    @Override
    public void validate(RequestMetadata request) {
        String bytes = request.configs().get("segment.bytes");
        boolean isSmall = bytes != null && Long.parseLong(bytes) < SMALLEST_BYTES;
        if (request.topic().contains("large_segments") && isSmall
                || request.topic().contains("fixed_segments") && bytes != null) {
            throw new PolicyViolationException("segment.bytes may not be " + bytes);
        }
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
