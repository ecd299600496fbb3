import java.lang.reflect.Field;
import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.metrics.Counter;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.runtime.operators.windowing.WindowOperator;
import org.apache.flink.streaming.util.OneInputStreamOperatorTestHarness;
import org.apache.flink.util.OutputTag;

/** Kinds {@code windows} and {@code window_functions}. */
final class EventWindows extends OneInputDriver {
    private static final OutputTag<String> LATE = new OutputTag<>("late", Types.STRING);

    private final boolean all;
    private final boolean withMetrics;
    private long watermark = Long.MIN_VALUE;

    private EventWindows(OneInputStreamOperatorTestHarness<String, String> harness, boolean all, boolean withMetrics) {
        super(harness);
        this.all = all;
        this.withMetrics = withMetrics;
    }

    static Driver driver(JsonNode scenario) throws Exception {
        boolean extended = scenario.get("kind").asText().equals("window_functions");
        WindowAssigner<Object, TimeWindow> assigner = assigner(scenario.get("window"));
        // Flink throws if a merging window uses windowState().
        boolean countPerWindow = extended && !(assigner instanceof EventTimeSessionWindows);
        WindowReport report = new WindowReport(scenario.path("function").asText("contents"), true, countPerWindow);
        Duration lateness = Json.millis(scenario, "allowed_lateness");
        boolean lateOutput = scenario.get("late_output").asBoolean();
        if (scenario.path("all").asBoolean()) {
            var windowed = WindowOperators.input().windowAll(assigner).allowedLateness(lateness);
            windowed = lateOutput ? windowed.sideOutputLateData(LATE) : windowed;
            return new EventWindows(WindowOperators.harness(windowed, report), true, extended);
        }
        var windowed = WindowOperators.input().keyBy(Json::keyOf, Types.STRING).window(assigner).allowedLateness(lateness);
        windowed = lateOutput ? windowed.sideOutputLateData(LATE) : windowed;
        return new EventWindows(WindowOperators.harness(windowed, report), false, extended);
    }

    private static WindowAssigner<Object, TimeWindow> assigner(JsonNode window) {
        return switch (window.get("type").asText()) {
            case "tumbling" -> TumblingEventTimeWindows.of(Json.millis(window, "size"), Json.millis(window, "offset"));
            case "sliding" -> SlidingEventTimeWindows.of(
                    Json.millis(window, "size"), Json.millis(window, "slide"), Json.millis(window, "offset"));
            case "session" -> EventTimeSessionWindows.withGap(Json.millis(window, "gap"));
            default -> throw new IllegalArgumentException("unknown window " + window);
        };
    }

    @Override
    void tidy(int index, JsonNode step, List<ObjectNode> outputs) {
        if (step.has("watermark")) {
            watermark = step.get("watermark").asLong();
        } else if (outputs.size() > 1) {
            // Flink promises no order among the windows that one element fires, and the counts follow that order.
            outputs.sort(Comparator.comparingLong(firing -> firing.get("start").asLong()));
            outputs.forEach(firing -> firing.putNull("count"));
        }
        if (all) {
            outputs.forEach(output -> output.put("key", "all"));
            outputs.stream().filter(output -> output.has("start")).forEach(firing -> firing.put("watermark", watermark));
        }
    }

    @Override
    List<ObjectNode> summary() throws ReflectiveOperationException {
        if (!withMetrics) {
            return List.of();
        }
        // The harness registers metrics nowhere, so the counter is read from the operator.
        Field field = WindowOperator.class.getDeclaredField("numLateRecordsDropped");
        field.setAccessible(true);
        long dropped = ((Counter) field.get(harness.getOperator())).getCount();
        return List.of(Json.object().put("key", "metrics").put("late_records_dropped", dropped));
    }
}
