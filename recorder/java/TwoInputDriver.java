import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.streaming.api.operators.TwoInputStreamOperator;
import org.apache.flink.streaming.util.KeyedTwoInputStreamOperatorTestHarness;
import org.apache.flink.streaming.util.TwoInputStreamOperatorTestHarness;

/** Drives a keyed operator with two inputs. */
class TwoInputDriver extends Driver {
    private final TwoInputStreamOperatorTestHarness<String, String, String> harness;

    /** {@code secondKey} is null for a broadcast input. */
    TwoInputDriver(TwoInputStreamOperator<String, String, String> operator, KeySelector<String, String> secondKey)
            throws Exception {
        this(new KeyedTwoInputStreamOperatorTestHarness<>(operator, Json::keyOf, secondKey, Types.STRING));
    }

    private TwoInputDriver(TwoInputStreamOperatorTestHarness<String, String, String> harness) {
        super(harness);
        this.harness = harness;
    }

    @Override
    void deliver(JsonNode step) throws Exception {
        boolean first = step.get("input").asInt() == 1;
        if (step.has("watermark")) {
            if (first) {
                harness.processWatermark1(watermark(step));
            } else {
                harness.processWatermark2(watermark(step));
            }
        } else if (first) {
            harness.processElement1(element(step));
        } else {
            harness.processElement2(element(step));
        }
    }
}
