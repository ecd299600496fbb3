import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonProcessingException;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/** Records travel through Flink as JSON text, so they need no serializer of their own. */
final class Json {
    static final ObjectMapper MAPPER = new ObjectMapper();

    private Json() {}

    static ObjectNode object() {
        return MAPPER.createObjectNode();
    }

    static ObjectNode parse(String text) {
        try {
            return (ObjectNode) MAPPER.readTree(text);
        } catch (JsonProcessingException e) {
            throw new UncheckedIOException(e);
        }
    }

    static String keyOf(String element) {
        return parse(element).get("key").asText();
    }

    static Duration millis(JsonNode object, String field) {
        return Duration.ofMillis(object.get(field).asLong());
    }

    /** A map's entries by name, since the back ends iterate in different orders. */
    static JsonNode sorted(Iterable<Map.Entry<String, Long>> entries) {
        Map<String, Long> sorted = new TreeMap<>();
        entries.forEach(entry -> sorted.put(entry.getKey(), entry.getValue()));
        return MAPPER.valueToTree(sorted);
    }
}
