import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import org.apache.flink.runtime.state.hashmap.HashMapStateBackend;
import org.apache.flink.runtime.util.EnvironmentInformation;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.state.rocksdb.EmbeddedRocksDBStateBackend;
import org.apache.flink.util.ExceptionUtils;

/** Reads scenarios from standard input, runs them on Flink, and prints each with {@code expected} added. */
public final class Recorder {
    private Recorder() {}

    public static void main(String[] args) throws IOException {
        PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err); // Keeps anything that Flink prints out of the recording.
        int recorded = 0;
        int leftOut = 0;
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            ObjectNode scenario = Json.parse(line);
            try {
                JsonNode expected = record(scenario);
                out.println(scenario.set("expected", expected).toString());
                recorded++;
            } catch (Exception e) {
                System.err.println("LEFT OUT " + scenario.get("id") + ": " + ExceptionUtils.stringifyException(e));
                leftOut++;
            }
        }
        System.err.printf("Flink %s: %d recorded, %d left out%n", EnvironmentInformation.getVersion(), recorded, leftOut);
        System.exit(leftOut == 0 ? 0 : 1);
    }

    private static JsonNode record(JsonNode scenario) throws Exception {
        JsonNode heap = driver(scenario).play(scenario, new HashMapStateBackend());
        JsonNode rocks = driver(scenario).play(scenario, new EmbeddedRocksDBStateBackend());
        if (!heap.equals(rocks)) {
            throw new IllegalStateException("the back ends disagree\nheap:    " + heap + "\nRocksDB: " + rocks);
        }
        return heap;
    }

    private static Driver driver(JsonNode scenario) throws Exception {
        String kind = scenario.get("kind").asText();
        return switch (kind) {
            case "timers" -> Timers.driver(false);
            case "processing_timers" -> Timers.driver(true);
            case "windows", "window_functions" -> EventWindows.driver(scenario);
            case "processing_windows" -> ProcessingWindows.driver(scenario);
            case "ttl" -> Ttl.driver(scenario);
            case "two_inputs" -> TwoInputs.driver();
            case "broadcast" -> Broadcast.driver();
            case "interval_join" -> IntervalJoin.driver(scenario);
            case "async" -> AsyncCalls.driver(scenario);
            default -> throw new IllegalArgumentException("unknown kind " + kind);
        };
    }
}
