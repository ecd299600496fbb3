import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.operators.KeyedProcessOperator;
import org.apache.flink.streaming.util.KeyedOneInputStreamOperatorTestHarness;
import org.apache.flink.streaming.util.OneInputStreamOperatorTestHarness;

/** Drives an operator with one input. */
class OneInputDriver extends Driver {
    final OneInputStreamOperatorTestHarness<String, String> harness;

    OneInputDriver(OneInputStreamOperatorTestHarness<String, String> harness) {
        super(harness);
        this.harness = harness;
    }

    OneInputDriver(KeyedProcessFunction<String, String, String> function) throws Exception {
        this(new KeyedOneInputStreamOperatorTestHarness<>(new KeyedProcessOperator<>(function), Json::keyOf, Types.STRING));
    }

    @Override
    void deliver(JsonNode step) throws Exception {
        if (step.has("watermark")) {
            harness.processWatermark(watermark(step));
        } else {
            harness.processElement(element(step));
        }
    }
}
