import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.api.common.typeutils.base.StringSerializer;
import org.apache.flink.runtime.state.StateBackend;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.util.AbstractStreamOperatorTestHarness;

/** Plays one scenario's steps through a test harness. Operators name each output's key in its field {@code key}. */
abstract class Driver {
    private final AbstractStreamOperatorTestHarness<String> harness;

    Driver(AbstractStreamOperatorTestHarness<String> harness) {
        this.harness = harness;
    }

    /** Delivers any step but a clock step. */
    abstract void deliver(JsonNode step) throws Exception;

    Capture capture() {
        return new Capture(false);
    }

    /** Finishes the work that a step left queued. */
    void settle() throws Exception {}

    /** Turns one step's outputs into their recorded form, in place. */
    void tidy(int index, JsonNode step, List<ObjectNode> outputs) {}

    /** Outputs to record after the last step. */
    List<ObjectNode> summary() throws Exception {
        return List.of();
    }

    /** Returns the outputs by key. A driver plays once. */
    final JsonNode play(JsonNode scenario, StateBackend backend) throws Exception {
        Capture capture = capture();
        List<ObjectNode> outputs = new ArrayList<>();
        harness.setStateBackend(backend);
        harness.setOutputCreator(serializer -> capture);
        harness.setup(StringSerializer.INSTANCE);
        try {
            harness.open();
            long clock = 0;
            setClock(clock);
            JsonNode steps = scenario.get("steps");
            for (int index = 0; index < steps.size(); index++) {
                JsonNode step = steps.get(index);
                if (step.has("clock")) {
                    clock = step.get("clock").asLong();
                } else {
                    deliver(step);
                }
                // A running job fires overdue processing timers at once; the harness, only when its clock is set.
                setClock(clock);
                settle();
                List<ObjectNode> fresh = capture.take();
                tidy(index, step, fresh);
                outputs.addAll(fresh);
            }
            outputs.addAll(summary());
            if (harness.getEnvironment().getActualExternalFailureCause().isPresent()) {
                throw new IllegalStateException(harness.getEnvironment().getActualExternalFailureCause().get());
            }
        } finally {
            harness.close();
        }
        return byKey(outputs);
    }

    private void setClock(long clock) throws Exception {
        harness.setStateTtlProcessingTime(clock);
        harness.setProcessingTime(clock);
    }

    private static JsonNode byKey(List<ObjectNode> outputs) {
        Map<String, List<ObjectNode>> byKey = new TreeMap<>();
        for (ObjectNode output : outputs) {
            byKey.computeIfAbsent(output.remove("key").asText(), key -> new ArrayList<>()).add(output);
        }
        return Json.MAPPER.valueToTree(byKey);
    }

    static StreamRecord<String> element(JsonNode step) {
        return new StreamRecord<>(step.toString(), step.get("time").asLong());
    }

    static Watermark watermark(JsonNode step) {
        return new Watermark(step.get("watermark").asLong());
    }
}
