import java.util.Comparator;
import java.util.List;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.common.typeutils.base.StringSerializer;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.operators.co.IntervalJoinOperator;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Kind {@code interval_join}. */
final class IntervalJoin extends ProcessJoinFunction<String, String, String> {
    /** Flink yields one element's pairs in the order of a map's entries, which differs between back ends. */
    private static final Comparator<ObjectNode> PAIR_ORDER =
            by("left_time").thenComparing(by("right_time")).thenComparing(by("left")).thenComparing(by("right"));

    static Driver driver(JsonNode scenario) throws Exception {
        boolean lateOutput = scenario.get("late_output").asBoolean();
        var operator = new IntervalJoinOperator<String, String, String, String>(
                scenario.get("lower").asLong(),
                scenario.get("upper").asLong(),
                scenario.get("lower_inclusive").asBoolean(),
                scenario.get("upper_inclusive").asBoolean(),
                lateOutput ? new OutputTag<>("late_left", Types.STRING) : null,
                lateOutput ? new OutputTag<>("late_right", Types.STRING) : null,
                StringSerializer.INSTANCE,
                StringSerializer.INSTANCE,
                new IntervalJoin());
        return new TwoInputDriver(operator, Json::keyOf) {
            @Override
            void tidy(int index, JsonNode step, List<ObjectNode> outputs) {
                outputs.forEach(output -> output.remove("input")); // A late element's stream already says it.
                outputs.sort(PAIR_ORDER);
            }
        };
    }

    private static Comparator<ObjectNode> by(String field) {
        return Comparator.comparingLong(pair -> pair.get(field).asLong());
    }

    @Override
    public void processElement(String left, String right, Context context, Collector<String> out) {
        out.collect(Json.object()
                .put("key", Json.keyOf(left))
                .put("left_time", context.getLeftTimestamp())
                .put("right_time", context.getRightTimestamp())
                .put("left", Json.parse(left).get("value").asLong())
                .put("right", Json.parse(right).get("value").asLong())
                .toString());
    }
}
