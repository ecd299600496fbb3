import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;

/** An aggregate whose input, accumulator and result differ in type. Merging in any order gives one result. */
final class SumAndSize implements AggregateFunction<String, Tuple2<Long, Long>, String> {
    static final TypeInformation<Tuple2<Long, Long>> ACCUMULATOR = Types.TUPLE(Types.LONG, Types.LONG);

    @Override
    public Tuple2<Long, Long> createAccumulator() {
        return Tuple2.of(0L, 0L);
    }

    @Override
    public Tuple2<Long, Long> add(String element, Tuple2<Long, Long> total) {
        return merge(total, Tuple2.of(Json.parse(element).get("value").asLong(), 1L));
    }

    @Override
    public Tuple2<Long, Long> merge(Tuple2<Long, Long> a, Tuple2<Long, Long> b) {
        return Tuple2.of(a.f0 + b.f0, a.f1 + b.f1);
    }

    @Override
    public String getResult(Tuple2<Long, Long> total) {
        return Json.object().put("sum", total.f0).put("size", total.f1).toString();
    }
}
