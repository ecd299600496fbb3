CREATE TABLE public.alerts (
    rule text,
    outcome text,
    key text,
    "time" timestamp with time zone,
    start timestamp with time zone,
    deadline timestamp with time zone,
    "end" timestamp with time zone,
    last_seen timestamp with time zone,
    quiet boolean,
    late boolean,
    in_time boolean,
    event jsonb,
    "position" jsonb,
    reason text,
    raw text
);
CREATE TABLE public.tidewatch_marks (
    name text NOT NULL,
    table_name text NOT NULL,
    mark bigint DEFAULT 0 NOT NULL,
    run text,
    moved_at timestamp with time zone
);
INSERT INTO public.alerts VALUES (NULL, 'completed', 'paid', '2023-11-14 22:15:20+00', '2023-11-14 22:14:20+00', '2023-11-14 22:24:20+00', '2023-11-14 22:15:20+00', NULL, false, false, false, '{"at": 1700000060000, "id": "paid", "type": "create"}', NULL, NULL, NULL);
INSERT INTO public.alerts VALUES (NULL, 'cancelled', 'cancelled', '2023-11-14 22:16:20+00', '2023-11-14 22:15:20+00', '2023-11-14 22:25:20+00', NULL, NULL, false, false, false, '{"at": 1700000120000, "id": "cancelled", "type": "create"}', NULL, NULL, NULL);
INSERT INTO public.alerts VALUES (NULL, 'timed_out', 'overdue', '2023-11-14 22:23:20+00', '2023-11-14 22:13:20+00', '2023-11-14 22:23:20+00', NULL, NULL, false, false, false, '{"at": 1700000000000, "id": "overdue", "type": "create"}', NULL, NULL, NULL);
INSERT INTO public.tidewatch_marks VALUES ('3b1e58b8db7c7491-output', 'alerts', 451, 'b24eeff9fb1db24a', '2027-01-02 10:40:12.548604+00');
ALTER TABLE ONLY public.tidewatch_marks
    ADD CONSTRAINT tidewatch_marks_pkey PRIMARY KEY (table_name, name);
