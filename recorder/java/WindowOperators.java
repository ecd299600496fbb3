import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.streaming.api.datastream.AllWindowedStream;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.WindowedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.transformations.OneInputTransformation;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.util.KeyedOneInputStreamOperatorTestHarness;
import org.apache.flink.streaming.util.OneInputStreamOperatorTestHarness;

/** Builds window operators through the DataStream API, so that they are wired exactly as in a job. */
final class WindowOperators {
    private WindowOperators() {}

    /** A stream to build on. It never runs. */
    static DataStream<String> input() {
        return new StreamExecutionEnvironment().fromData("");
    }

    static OneInputStreamOperatorTestHarness<String, String> harness(
            WindowedStream<String, String, TimeWindow> windowed, WindowReport report) throws Exception {
        return harness(switch (report.function()) {
            case "reduce" -> windowed.reduce(WindowOperators::sum, report.keyed(), Types.STRING);
            case "aggregate" -> windowed.aggregate(
                    new SumAndSize(), report.keyed(), SumAndSize.ACCUMULATOR, Types.STRING, Types.STRING);
            default -> windowed.process(report.keyed(), Types.STRING);
        });
    }

    static OneInputStreamOperatorTestHarness<String, String> harness(
            AllWindowedStream<String, TimeWindow> windowed, WindowReport report) throws Exception {
        return harness(switch (report.function()) {
            case "reduce" -> windowed.reduce(WindowOperators::sum, report.all(), Types.STRING);
            case "aggregate" -> windowed.aggregate(
                    new SumAndSize(), report.all(), SumAndSize.ACCUMULATOR, Types.STRING, Types.STRING);
            default -> windowed.process(report.all(), Types.STRING);
        });
    }

    @SuppressWarnings("unchecked") // The transformation erases its input and key types.
    private static <K> OneInputStreamOperatorTestHarness<String, String> harness(DataStream<String> result)
            throws Exception {
        var transformation = (OneInputTransformation<String, String>) result.getTransformation();
        return new KeyedOneInputStreamOperatorTestHarness<>(
                transformation.getOperatorFactory(),
                (KeySelector<String, K>) transformation.getStateKeySelector(),
                (TypeInformation<K>) transformation.getStateKeyType());
    }

    private static String sum(String a, String b) {
        long sum = Json.parse(a).get("value").asLong() + Json.parse(b).get("value").asLong();
        return Json.object().put("value", sum).toString();
    }
}
