import java.util.List;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.windowing.assigners.ProcessingTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingProcessingTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingProcessingTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;

/** Kind {@code processing_windows}. */
final class ProcessingWindows {
    private ProcessingWindows() {}

    static Driver driver(JsonNode scenario) throws Exception {
        var windowed = WindowOperators.input().keyBy(Json::keyOf, Types.STRING).window(assigner(scenario.get("window")));
        WindowReport report = new WindowReport(scenario.get("function").asText(), false, false);
        return new OneInputDriver(WindowOperators.harness(windowed, report)) {
            @Override
            void tidy(int index, JsonNode step, List<ObjectNode> outputs) {
                outputs.forEach(output -> output.remove("record_time")); // Tidewatch stamps these differently on purpose.
            }
        };
    }

    private static WindowAssigner<Object, TimeWindow> assigner(JsonNode window) {
        return switch (window.get("type").asText()) {
            case "tumbling" -> TumblingProcessingTimeWindows.of(Json.millis(window, "size"), Json.millis(window, "offset"));
            case "sliding" -> SlidingProcessingTimeWindows.of(
                    Json.millis(window, "size"), Json.millis(window, "slide"), Json.millis(window, "offset"));
            case "session" -> ProcessingTimeSessionWindows.withGap(Json.millis(window, "gap"));
            default -> throw new IllegalArgumentException("unknown window " + window);
        };
    }
}
