SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.toolq_cache (
    key text NOT NULL COLLATE pg_catalog."C",
    call_id text NOT NULL COLLATE pg_catalog."C",
    expires_at double precision NOT NULL
);
CREATE TABLE public.toolq_calls (
    id text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    step integer NOT NULL,
    "position" integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    waits_for text COLLATE pg_catalog."C",
    due_at double precision,
    queue text COLLATE pg_catalog."C",
    queued_at double precision,
    published_at double precision,
    worker text COLLATE pg_catalog."C",
    token text,
    attempts text NOT NULL,
    options text,
    signature text NOT NULL,
    effect text COLLATE pg_catalog."C",
    duplicate_of text COLLATE pg_catalog."C",
    decision text,
    answered boolean NOT NULL,
    resolvable boolean NOT NULL,
    error text,
    created_at double precision NOT NULL,
    finished_at double precision,
    cached boolean NOT NULL,
    model_call_id text NOT NULL,
    arguments text NOT NULL,
    raw_arguments text,
    resolution text,
    result text,
    answer text,
    CONSTRAINT toolq_calls_end CHECK (((status = ANY (ARRAY['completed'::text, 'failed'::text, 'cancelled'::text])) = (finished_at IS NOT NULL))),
    CONSTRAINT toolq_calls_status CHECK ((status = ANY (ARRAY['queued'::text, 'in_progress'::text, 'awaiting_approval'::text, 'awaiting_result'::text, 'completed'::text, 'failed'::text, 'cancelled'::text]))),
    CONSTRAINT toolq_calls_waiting CHECK (((status = 'queued'::text) = (waits_for IS NOT NULL)))
)
WITH (autovacuum_vacuum_scale_factor='0.01');
CREATE TABLE public.toolq_conversations (
    key text NOT NULL COLLATE pg_catalog."C",
    lookup text NOT NULL COLLATE pg_catalog."C",
    turns integer NOT NULL,
    open_jobs integer NOT NULL,
    message_count integer NOT NULL
);
CREATE TABLE public.toolq_effects (
    key text NOT NULL COLLATE pg_catalog."C",
    call_id text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL,
    expires_at double precision
);
CREATE TABLE public.toolq_events (
    job_id text NOT NULL COLLATE pg_catalog."C",
    last integer NOT NULL,
    at double precision NOT NULL,
    items text NOT NULL
);
CREATE TABLE public.toolq_facts (
    id text NOT NULL COLLATE pg_catalog."C",
    at double precision NOT NULL,
    items text NOT NULL
);
CREATE TABLE public.toolq_jobs (
    id text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    conversation_key text NOT NULL COLLATE pg_catalog."C",
    turn integer NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    blocked_by text COLLATE pg_catalog."C",
    ready_at double precision,
    owner text COLLATE pg_catalog."C",
    claim integer NOT NULL,
    claimed_at double precision,
    model_failures integer NOT NULL,
    deadline double precision,
    time_left double precision,
    steps integer NOT NULL,
    call_count integer NOT NULL,
    open_calls integer NOT NULL,
    awaiting_calls integer NOT NULL,
    unanswered boolean NOT NULL,
    message_count integer NOT NULL,
    event_count integer NOT NULL,
    watched boolean NOT NULL,
    webhooks boolean NOT NULL,
    action_timeout double precision NOT NULL,
    "user" text,
    traceparent text,
    error text,
    created_at double precision NOT NULL,
    retried_at double precision,
    finished_at double precision,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    model_error text,
    turn_start integer NOT NULL,
    repairs integer NOT NULL,
    streaks text,
    conversation_id text NOT NULL,
    model text NOT NULL,
    spent text,
    settings text NOT NULL,
    metadata text NOT NULL,
    preview text NOT NULL,
    input text,
    output text,
    parsed text,
    truncated boolean NOT NULL,
    idempotency_key text COLLATE pg_catalog."C",
    request_hash text,
    CONSTRAINT toolq_jobs_end CHECK (((status = ANY (ARRAY['completed'::text, 'failed'::text, 'cancelled'::text])) = (finished_at IS NOT NULL))),
    CONSTRAINT toolq_jobs_status CHECK ((status = ANY (ARRAY['queued'::text, 'in_progress'::text, 'requires_action'::text, 'completed'::text, 'failed'::text, 'cancelled'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0.01');
CREATE TABLE public.toolq_limits (
    name text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.toolq_messages (
    conversation_key text NOT NULL COLLATE pg_catalog."C",
    "position" integer NOT NULL,
    job_id text NOT NULL COLLATE pg_catalog."C",
    message text NOT NULL,
    raw text
);
CREATE TABLE public.toolq_processes (
    id text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL,
    tools text NOT NULL,
    lease double precision NOT NULL,
    seen_at double precision NOT NULL,
    steady_since double precision NOT NULL
);
CREATE TABLE public.toolq_starts (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    expires_at double precision NOT NULL
);
CREATE TABLE public.toolq_tool_minutes (
    tenant text NOT NULL COLLATE pg_catalog."C",
    at double precision NOT NULL,
    tool text NOT NULL COLLATE pg_catalog."C",
    attempts integer NOT NULL,
    errors integer NOT NULL,
    seconds double precision NOT NULL,
    longest double precision NOT NULL
);
CREATE TABLE public.toolq_tools (
    name text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    description text NOT NULL,
    parameters text NOT NULL,
    options text NOT NULL,
    first_seen_at double precision NOT NULL,
    last_seen_at double precision NOT NULL
);
CREATE TABLE public.toolq_totals (
    metric text NOT NULL COLLATE pg_catalog."C",
    tool text NOT NULL COLLATE pg_catalog."C",
    label text NOT NULL COLLATE pg_catalog."C",
    value double precision NOT NULL
);
CREATE TABLE public.toolq_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.toolq_webhooks (
    id text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    event text NOT NULL,
    created_at double precision NOT NULL,
    due_at double precision NOT NULL,
    tries integer NOT NULL
);
INSERT INTO public.toolq_cache VALUES ('d0f8e164c1d0bda954c7d700adc8b131d3348b23', 'call_06638f135cde5fbeb619c0c0b4cb', 2798316016.647484);
INSERT INTO public.toolq_calls VALUES ('call_06638f1358c515f618b0b096fc04', 'job_06638f1356ebf1662edddf326972', 'acme', 1, 1, 'work', 'failed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '[]', NULL, '4a6f056a553e41cb32f2af700c068f09cdce9889', NULL, NULL, NULL, true, false, '{"code":"invalid_arguments","message":"order: must be of type string, not 7"}', 1798316016.320646, 1798316016.320646, false, '"call_d0ba038efb1b4e157363c728"', '{"order":7}', NULL, NULL, NULL, '"{\"error\": \"invalid_arguments\", \"message\": \"order: must be of type string, not 7\"}"');
INSERT INTO public.toolq_calls VALUES ('call_06638f1358c5254502d21217e203', 'job_06638f1356ebf1662edddf326972', 'acme', 1, 2, 'nonsense', 'failed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '[]', NULL, '31d5e91b2d01ff3464cdfd9b1ab2e16a2fcf6c35', NULL, NULL, NULL, true, false, '{"code":"unknown_tool","message":"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work."}', 1798316016.320646, 1798316016.320646, false, '"call_c84d1180db8dec2b7075c6e8"', '{}', NULL, NULL, NULL, '"{\"error\": \"unknown_tool\", \"message\": \"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work.\"}"');
INSERT INTO public.toolq_calls VALUES ('call_06638f1358c4ead934cf59212054', 'job_06638f1356ebf1662edddf326972', 'acme', 1, 0, 'echo', 'completed', NULL, NULL, 'tool.echo', 1798316016.320646, 1798316016.320646, NULL, NULL, '[{"worker":"vm-22617-56fcec","queued_at":1798316016.320646,"started_at":1798316016.415853,"finished_at":1798316016.444957,"error":null}]', '{}', '97efb51bc9e8b011bf0a244afb22050ed8d587d5', NULL, NULL, NULL, true, false, NULL, 1798316016.320646, 1798316016.444957, false, '"call_7f4472afef448df523c0d846"', '{"text":"nul \u0000, \u00e9, \u65e5\u672c, \ud83d\ude42, ''quoted'', \\, 100%\nand a line"}', NULL, NULL, '{"text":"nul \u0000, \u00e9, \u65e5\u672c, \ud83d\ude42, ''quoted'', \\, 100%\nand a line"}', '"{\"text\": \"nul \\u0000, \u00e9, \u65e5\u672c, \ud83d\ude42, ''quoted'', \\\\, 100%\\nand a line\"}"');
INSERT INTO public.toolq_calls VALUES ('call_06638f13645bd89f5db6919190da', 'job_06638f1363d34c25ade0a757b862', 'acme', 1, 1, 'work', 'completed', NULL, NULL, 'tool.work', 1798316017.080919, 1798316017.080919, NULL, NULL, '[{"worker":"vm-22617-56fcec","queued_at":1798316017.080919,"started_at":1798316017.094016,"finished_at":1798316017.102767,"error":null}]', '{"backoff":0.05}', 'e66d6409908f95cbde8f567b405e7d10afb46d40', NULL, NULL, NULL, true, false, NULL, 1798316017.080919, 1798316017.102767, false, '"call_b72beb5ec97765f674ad14f5"', '{"order":"beside"}', NULL, NULL, '"beside is done"', '"beside is done"');
INSERT INTO public.toolq_calls VALUES ('call_06638f135cde5fbeb619c0c0b4cb', 'job_06638f135c0fc7623ec9ceda36ec', 'acme', 1, 1, 'look_up', 'completed', NULL, NULL, 'tool.look_up', 1798316016.590034, 1798316016.590034, NULL, NULL, '[{"worker":"vm-22617-56fcec","queued_at":1798316016.590034,"started_at":1798316016.636565,"finished_at":1798316016.647484,"error":null}]', '{"cache_ttl":1000000000}', '370aca231ab05dcfb6872feb5b05ab8b510fd52b', NULL, NULL, NULL, true, false, NULL, 1798316016.590034, 1798316016.647484, false, '"call_ccfe2f6f6d5ecc36bf78bb6f"', '{"order":"cached"}', NULL, NULL, '"cached is done"', '"cached is done"');
INSERT INTO public.toolq_calls VALUES ('call_06638f135cde36a610f8ffb37ff5', 'job_06638f135c0fc7623ec9ceda36ec', 'acme', 1, 0, 'ship', 'completed', NULL, NULL, 'tool.ship', 1798316016.590034, 1798316016.590034, NULL, NULL, '[{"worker":"vm-22617-56fcec","queued_at":1798316016.590034,"started_at":1798316016.718328,"finished_at":1798316016.747717,"error":null}]', '{"once_per":["order"]}', '9c233aec8812ade81df58b57a23f0ad429055071', 'e5aa609e93ed83a85c00ea2e3de03cc5c6e73b70', NULL, NULL, true, false, NULL, 1798316016.590034, 1798316016.747717, false, '"call_46e44be408c7a10b9c638561"', '{"order":"shipped"}', NULL, NULL, '"shipped is done"', '"shipped is done"');
INSERT INTO public.toolq_calls VALUES ('call_06638f1363949b80b9501bf4f72c', 'job_06638f1363338b1d04f2d46d4c12', 'acme', 1, 0, 'refund', 'awaiting_approval', NULL, 2798316017.029723, NULL, NULL, NULL, NULL, NULL, '[]', '{"approval":true}', 'e0e751ae3f2948e31619b4b7d90562b190ddcfe5', NULL, NULL, NULL, false, false, NULL, 1798316017.029723, NULL, false, '"call_5c84dabd284d8f992c15389e"', '{"order":"approved"}', NULL, NULL, NULL, NULL);
INSERT INTO public.toolq_calls VALUES ('call_06638f13645bb675d7867778475d', 'job_06638f1363d34c25ade0a757b862', 'acme', 1, 0, 'locate', 'awaiting_result', NULL, 2798316017.0809193, NULL, NULL, NULL, NULL, NULL, '[]', NULL, 'fbe9265eae0544c8c44de073264b7457e9fd8d26', NULL, NULL, NULL, false, false, NULL, 1798316017.080919, NULL, false, '"call_2b092dee7ceca4e9369dd120"', '{}', NULL, NULL, NULL, NULL);
INSERT INTO public.toolq_calls VALUES ('call_06638f13650ec3e91c34832538c9', 'job_06638f136495b4be30fa00213466', 'acme', 1, 0, 'charge', 'failed', NULL, NULL, 'tool.charge', 1798316017.12679, 1798316017.12679, NULL, NULL, '[{"worker":"vm-22617-56fcec","queued_at":1798316017.12679,"started_at":1798316017.137367,"finished_at":1798316017.260382,"error":{"code":"worker_lost","message":"The tool''s process ended before it had a result."}}]', '{"at_most_once":true,"once_per":["order"]}', 'ac8a5a3658a8f3ed15d0ca315b2066418cffe05e', '0558bb5783c8195639252ab188d25c171821d1ea', NULL, NULL, true, true, '{"code":"outcome_unknown","message":"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check."}', 1798316017.12679, 1798316017.260382, false, '"call_659a393153a4b25b3683836a"', '{"order":"lost"}', NULL, NULL, NULL, '"{\"error\": \"outcome_unknown\", \"message\": \"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check.\"}"');
INSERT INTO public.toolq_calls VALUES ('call_06638f13626dc3ce701a3ed7c044', 'job_06638f1361f0edd2e5381b159ea8', 'acme', 1, 0, 'refund', 'cancelled', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '[]', '{"approval":true}', '0bfcdaf47afa98b802b8baff5964bf1e12302e0e', NULL, NULL, NULL, true, false, '{"code":"cancelled","message":"The job was cancelled. The call was not run."}', 1798316016.954379, 1798316017.299254, false, '"call_93ec74cc01e41cec5357cf33"', '{"order":"cancelled"}', NULL, NULL, NULL, '"{\"error\": \"cancelled\", \"message\": \"The job was cancelled. The call was not run.\"}"');
INSERT INTO public.toolq_calls VALUES ('call_06638f136312a958f50ca5f995bc', 'job_06638f1362a3a64e25352f5fe5b6', 'acme', 1, 0, 'refund', 'failed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '[]', '{"approval":true}', '52b33ed878999eefdaf14fc36dbe2d6fa43ac041', NULL, NULL, '{"action":"reject","by":"lead","at":1798316017.363654,"digest":"7b83f4d4765bf7736bd0621e3da2b974806c03df","reason":"Too late."}', true, false, '{"code":"rejected","message":"A person rejected this call: Too late."}', 1798316016.99665, 1798316017.363654, false, '"call_fd1e6903cbf2ad7e16a22ab3"', '{"order":"rejected"}', NULL, NULL, NULL, '"{\"error\": \"rejected\", \"message\": \"A person rejected this call: Too late.\"}"');
INSERT INTO public.toolq_calls VALUES ('call_06638f136a2726a6ec7836f6c234', 'job_06638f1369e714142f8b8a8b4e30', 'acme', 1, 0, 'work', 'completed', NULL, NULL, 'tool.work', 1798316017.460708, 1798316017.460708, NULL, NULL, '[{"worker":"vm-22617-56fcec","queued_at":1798316017.460708,"started_at":1798316017.498441,"finished_at":1798316017.511223,"error":null}]', '{"backoff":0.05}', 'ecc17fb659bf26f14170b5f3a382396c9c709915', NULL, NULL, NULL, true, false, NULL, 1798316017.460708, 1798316017.511223, false, '"call_b3f022b6f91cb186f57f37c0"', '{"order":"hidden"}', NULL, NULL, '"hidden is done"', '"hidden is done"');
INSERT INTO public.toolq_calls VALUES ('call_06638f136b3bf72a497c3e758131', 'job_06638f1369e714142f8b8a8b4e30', 'acme', 2, 0, 'locate', 'awaiting_result', NULL, 2798920817.531536, NULL, NULL, NULL, NULL, NULL, '[]', NULL, 'fbe9265eae0544c8c44de073264b7457e9fd8d26', NULL, NULL, NULL, false, false, NULL, 1798316017.531536, NULL, false, '"call_0943edcc02bc6a07ccd25033"', '{}', NULL, NULL, NULL, NULL);
INSERT INTO public.toolq_calls VALUES ('call_06638f13704f3d7a868cc2503dc7', 'job_06638f13702029c667c19f1f5bcd', 'acme', 1, 0, 'work', 'in_progress', NULL, NULL, 'tool.work', 1798316017.864234, 1798316017.864234, 'vm-22617-56fcec', '0c11cc3786937158', '[{"worker":"vm-22617-56fcec","queued_at":1798316017.864234,"started_at":1798316017.868843}]', '{"backoff":0.05}', '3bcd623a8289347e61cf0cc02e8b18fe9ad00b44', NULL, NULL, NULL, false, false, NULL, 1798316017.864234, NULL, false, '"call_acaed96cdb90237fb4bf0e1e"', '{"order":"running"}', NULL, NULL, NULL, NULL);
INSERT INTO public.toolq_calls VALUES ('call_06638f1371b72114059d5fcc1ffe', 'job_06638f137176ee4b2b64e79dfe31', 'acme', 1, 0, 'work', 'queued', 'worker', NULL, 'tool.work', 1798316017.956318, 1798316017.956318, NULL, NULL, '[]', '{"backoff":0.05}', '5b328adac4055ce37882c5ffa43fa0519a810393', NULL, NULL, NULL, false, false, NULL, 1798316017.956318, NULL, false, '"call_14f223ba650336ca856a3834"', '{"order":"queued"}', NULL, NULL, NULL, NULL);
INSERT INTO public.toolq_calls VALUES ('call_06638f1370fa8b53b727fad74f67', 'job_06638f1370c480f0662d74b0022b', 'acme', 1, 0, 'charge', 'in_progress', NULL, NULL, 'tool.charge', 1798316017.908091, 1798316017.908091, 'vm-22617-56fcec', 'de80432b3ec4f4a3', '[{"worker":"vm-22617-56fcec","queued_at":1798316017.908091,"started_at":1798316017.917393}]', '{"at_most_once":true,"once_per":["order"]}', '572a267cd2b3f89b208e985f0ee1d54380381371', '7b4344e24e5d6e9d168895965beb1091ded66f7e', NULL, NULL, false, false, NULL, 1798316017.908091, NULL, false, '"call_361c2f3916c6dbb1d4c673e9"', '{"order":"charging"}', NULL, NULL, NULL, NULL);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f1356fa3387e16e6b03cba1', 'c4f0be1d0f9bcfa05f899f41923e47ab0a554aa4', 1, 0, 6);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f135c145295db08a79ad540', '995c83d0ab69afdaef2fcb649c3d8ebe22cff429', 1, 0, 5);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f13603e5059a5319363f633', 'f4f94945892b93d4608f8b47f43f0cc5473a35de', 1, 0, 2);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f13614ca44ba23958001190', '0c52b360b4d9e54a78f7a01694423a076b03f909', 1, 0, 1);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f1363f0a30bed972ad2fa6e', '235bd6f3638bda9fe01b7d95691cd26574520fc0', 1, 1, 0);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f1364a429d8a66de0d8501f', '1a509ea6479c92a58acb2bb9785bd225f2cdecad', 1, 0, 4);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f1361f73eb4666407473ca2', '1a07f4b2d36bdef20d57e17c4047083d17dcd9c8', 1, 0, 3);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f1362a81393e8d584d97baa', '4ea962770f62947ea7b6b86bd5dd6130c758afa7', 1, 0, 4);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f13633e56a4046424e3a4d9', '1b2697dbeb599e1616d09325a7e75a5f05127c99', 2, 2, 0);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f1369756d458193ab6b73b0', '347ee8b95ecbc9392f59d094c9b241e78206fbaa', 1, 0, 2);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f1369eaa80459ae6fbc2f53', '6a97b528b8a688b9baf65470974937a816050470', 1, 1, 0);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f1370212d064cc018daa484', '1dd86b4f92db0b140d9a18e74534de6e0b11b966', 1, 1, 0);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f1370ca3aa3b95d425d2d3f', '308271e207f97a09511cd86a0c9e1aafaa28d68a', 1, 1, 0);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f137178a9cb6ec231cfbf45', 'fb43d75896d78b89f17ba602730145c0d0ebc714', 1, 1, 0);
INSERT INTO public.toolq_conversations VALUES ('cv_06638f13d9e0faa7498be964030e', '34a220073bdcbe0440c707b6269c3cbd06ae713f', 1, 1, 0);
INSERT INTO public.toolq_effects VALUES ('e5aa609e93ed83a85c00ea2e3de03cc5c6e73b70', 'call_06638f135cde36a610f8ffb37ff5', '48cca53644f11ad02b6bde02b9cb4be54b30f557', NULL);
INSERT INTO public.toolq_effects VALUES ('0558bb5783c8195639252ab188d25c171821d1ea', 'call_06638f13650ec3e91c34832538c9', 'a6bc21351849fc89874e7266db948ab82313b5fe', NULL);
INSERT INTO public.toolq_effects VALUES ('7b4344e24e5d6e9d168895965beb1091ded66f7e', 'call_06638f1370fa8b53b727fad74f67', '6da8c3e684820f3038c764afb4159fe54b7acf89', NULL);
INSERT INTO public.toolq_events VALUES ('job_06638f1356ebf1662edddf326972', 1, 1798316016.207521, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1356ebf1662edddf326972', 2, 1798316016.230291, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1356ebf1662edddf326972', 6, 1798316016.320646, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316016.230291,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f1358c4ead934cf59212054","attempt":0},{"event":"tool_call.failed","call_id":"call_06638f1358c515f618b0b096fc04","attempt":0,"error":{"code":"invalid_arguments","message":"order: must be of type string, not 7"}},{"event":"tool_call.failed","call_id":"call_06638f1358c5254502d21217e203","attempt":0,"error":{"code":"unknown_tool","message":"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work."}}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1356ebf1662edddf326972', 7, 1798316016.415853, '[{"event":"tool_call.in_progress","call_id":"call_06638f1358c4ead934cf59212054","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1356ebf1662edddf326972', 8, 1798316016.444957, '[{"event":"tool_call.completed","call_id":"call_06638f1358c4ead934cf59212054","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1356ebf1662edddf326972', 10, 1798316016.499622, '[{"event":"step.completed","step":2,"claim":2,"started_at":1798316016.463669,"position":5,"usage":[100,10]},{"event":"job.completed","error":null,"step":3,"started_at":null}]');
INSERT INTO public.toolq_events VALUES ('job_06638f135c0fc7623ec9ceda36ec', 1, 1798316016.540449, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f135c0fc7623ec9ceda36ec', 2, 1798316016.554244, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f135c0fc7623ec9ceda36ec', 5, 1798316016.590034, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316016.554244,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f135cde5fbeb619c0c0b4cb","attempt":0},{"event":"tool_call.queued","call_id":"call_06638f135cde36a610f8ffb37ff5","attempt":0}]');
INSERT INTO public.toolq_events VALUES ('job_06638f135c0fc7623ec9ceda36ec', 6, 1798316016.636565, '[{"event":"tool_call.in_progress","call_id":"call_06638f135cde5fbeb619c0c0b4cb","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f135c0fc7623ec9ceda36ec', 7, 1798316016.647484, '[{"event":"tool_call.completed","call_id":"call_06638f135cde5fbeb619c0c0b4cb","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f135c0fc7623ec9ceda36ec', 8, 1798316016.718328, '[{"event":"tool_call.in_progress","call_id":"call_06638f135cde36a610f8ffb37ff5","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f135c0fc7623ec9ceda36ec', 9, 1798316016.747717, '[{"event":"tool_call.completed","call_id":"call_06638f135cde36a610f8ffb37ff5","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f135c0fc7623ec9ceda36ec', 11, 1798316016.790991, '[{"event":"step.completed","step":2,"claim":2,"started_at":1798316016.768314,"position":4,"usage":[100,10]},{"event":"job.completed","error":null,"step":3,"started_at":null}]');
INSERT INTO public.toolq_events VALUES ('job_06638f13603634cafab7b04f2ea0', 1, 1798316016.813418, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f13603634cafab7b04f2ea0', 2, 1798316016.828539, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f13603634cafab7b04f2ea0', 4, 1798316016.856025, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316016.828539,"position":1,"usage":[100,10]},{"event":"job.completed","error":null,"step":2,"started_at":null}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136142a6fa51f4a0fe0caa', 1, 1798316016.881241, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136142a6fa51f4a0fe0caa', 2, 1798316016.884186, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136142a6fa51f4a0fe0caa', 3, 1798316016.906824, '[{"event":"job.failed","error":{"code":"model_error","message":"The model server answered 400: A scripted 400."},"step":1,"started_at":1798316016.884186}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1361f0edd2e5381b159ea8', 1, 1798316016.924856, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1361f0edd2e5381b159ea8', 2, 1798316016.927816, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1361f0edd2e5381b159ea8', 5, 1798316016.954379, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316016.927816,"position":1,"usage":[100,10]},{"event":"tool_call.awaiting_approval","call_id":"call_06638f13626dc3ce701a3ed7c044","attempt":0},{"event":"job.requires_action"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1362a3a64e25352f5fe5b6', 1, 1798316016.970121, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1362a3a64e25352f5fe5b6', 2, 1798316016.974242, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1362a3a64e25352f5fe5b6', 5, 1798316016.99665, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316016.974242,"position":1,"usage":[100,10]},{"event":"tool_call.awaiting_approval","call_id":"call_06638f136312a958f50ca5f995bc","attempt":0},{"event":"job.requires_action"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1363338b1d04f2d46d4c12', 1, 1798316017.008971, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1363338b1d04f2d46d4c12', 2, 1798316017.011738, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1363338b1d04f2d46d4c12', 5, 1798316017.029723, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316017.011738,"position":1,"usage":[100,10]},{"event":"tool_call.awaiting_approval","call_id":"call_06638f1363949b80b9501bf4f72c","attempt":0},{"event":"job.requires_action"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1363d34c25ade0a757b862', 1, 1798316017.055394, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1363d34c25ade0a757b862', 2, 1798316017.061146, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1363d34c25ade0a757b862', 6, 1798316017.080919, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316017.061146,"position":1,"usage":[100,10]},{"event":"tool_call.awaiting_result","call_id":"call_06638f13645bb675d7867778475d","attempt":0},{"event":"tool_call.queued","call_id":"call_06638f13645bd89f5db6919190da","attempt":0},{"event":"job.requires_action"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1363d34c25ade0a757b862', 7, 1798316017.094016, '[{"event":"tool_call.in_progress","call_id":"call_06638f13645bd89f5db6919190da","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136495b4be30fa00213466', 1, 1798316017.100747, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1363d34c25ade0a757b862', 8, 1798316017.102767, '[{"event":"tool_call.completed","call_id":"call_06638f13645bd89f5db6919190da","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136495b4be30fa00213466', 2, 1798316017.109337, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136495b4be30fa00213466', 4, 1798316017.12679, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316017.109337,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f13650ec3e91c34832538c9","attempt":0}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136495b4be30fa00213466', 5, 1798316017.137367, '[{"event":"tool_call.in_progress","call_id":"call_06638f13650ec3e91c34832538c9","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136495b4be30fa00213466', 6, 1798316017.260382, '[{"event":"tool_call.failed","call_id":"call_06638f13650ec3e91c34832538c9","attempt":1,"error":{"code":"outcome_unknown","message":"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check."}}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136495b4be30fa00213466', 8, 1798316017.289146, '[{"event":"step.completed","step":2,"claim":2,"started_at":1798316017.282731,"position":3,"usage":[100,10]},{"event":"job.completed","error":null,"step":3,"started_at":null}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1361f0edd2e5381b159ea8', 7, 1798316017.299254, '[{"event":"tool_call.cancelled","call_id":"call_06638f13626dc3ce701a3ed7c044","attempt":0,"error":{"code":"cancelled","message":"The job was cancelled. The call was not run."}},{"event":"job.cancelled","error":null,"step":2,"started_at":null}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1362a3a64e25352f5fe5b6', 7, 1798316017.363654, '[{"event":"tool_call.failed","call_id":"call_06638f136312a958f50ca5f995bc","attempt":0,"error":{"code":"rejected","message":"A person rejected this call: Too late."}},{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1369e714142f8b8a8b4e30', 1, 1798316017.446062, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f13702029c667c19f1f5bcd', 1, 1798316017.853054, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f13702029c667c19f1f5bcd', 2, 1798316017.856952, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f13702029c667c19f1f5bcd', 4, 1798316017.864234, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316017.856952,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f13704f3d7a868cc2503dc7","attempt":0}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1370c480f0662d74b0022b', 1, 1798316017.896437, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1370c480f0662d74b0022b', 2, 1798316017.899067, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1370c480f0662d74b0022b', 4, 1798316017.908091, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316017.899067,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f1370fa8b53b727fad74f67","attempt":0}]');
INSERT INTO public.toolq_events VALUES ('job_06638f137176ee4b2b64e79dfe31', 1, 1798316017.941836, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f137176ee4b2b64e79dfe31', 2, 1798316017.945491, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1362a3a64e25352f5fe5b6', 9, 1798316017.385979, '[{"event":"step.completed","step":2,"claim":2,"started_at":1798316017.376269,"position":3,"usage":[100,10]},{"event":"job.completed","error":null,"step":3,"started_at":null}]');
INSERT INTO public.toolq_events VALUES ('job_06638f13694eb0f57ec4e766fa15', 1, 1798316017.406356, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136973b036158fd2f69ae6', 1, 1798316017.41699, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136973b036158fd2f69ae6', 2, 1798316017.419009, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f136973b036158fd2f69ae6', 4, 1798316017.427548, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316017.419009,"position":1,"usage":[100,10]},{"event":"job.completed","error":null,"step":2,"started_at":null}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1369e714142f8b8a8b4e30', 2, 1798316017.450509, '[{"event":"job.in_progress"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1369e714142f8b8a8b4e30', 4, 1798316017.460708, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316017.450509,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f136a2726a6ec7836f6c234","attempt":0}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1369e714142f8b8a8b4e30', 5, 1798316017.498441, '[{"event":"tool_call.in_progress","call_id":"call_06638f136a2726a6ec7836f6c234","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1369e714142f8b8a8b4e30', 6, 1798316017.511223, '[{"event":"tool_call.completed","call_id":"call_06638f136a2726a6ec7836f6c234","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1369e714142f8b8a8b4e30', 9, 1798316017.531536, '[{"event":"step.completed","step":2,"claim":2,"started_at":1798316017.521311,"position":3,"usage":[100,10]},{"event":"tool_call.awaiting_result","call_id":"call_06638f136b3bf72a497c3e758131","attempt":0},{"event":"job.requires_action"}]');
INSERT INTO public.toolq_events VALUES ('job_06638f13702029c667c19f1f5bcd', 5, 1798316017.868843, '[{"event":"tool_call.in_progress","call_id":"call_06638f13704f3d7a868cc2503dc7","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f137176ee4b2b64e79dfe31', 4, 1798316017.956318, '[{"event":"step.completed","step":1,"claim":1,"started_at":1798316017.945491,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f1371b72114059d5fcc1ffe","attempt":0}]');
INSERT INTO public.toolq_events VALUES ('job_06638f1370c480f0662d74b0022b', 5, 1798316017.917393, '[{"event":"tool_call.in_progress","call_id":"call_06638f1370fa8b53b727fad74f67","attempt":1}]');
INSERT INTO public.toolq_events VALUES ('job_06638f13d98a8787dc193944fae8', 1, 1798316024.8, '[{"event":"job.queued"}]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f1358c60fdcf1a8e955e6ac', 1798316016.320646, '[["request","completed",0.090355,100,10],["refusal","work","invalid_arguments"],["call","(other)","unknown_tool",false]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f135aac48464b0ada0a6e76', 1798316016.444957, '[["attempt","acme","echo","completed",0.029104,0.095207,false],["call","echo","completed",false]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f135b7ecd461907224257b9', 1798316016.499622, '[["request","completed",0.035953,100,10],["job","completed",0.292101]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f135d5051b208ce65a08cb3', 1798316016.590034, '[["request","completed",0.03579,100,10]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f135dc6854d82f7ea190149', 1798316016.647484, '[["attempt","acme","look_up","completed",0.010919,0.046531,false],["call","look_up","completed",false]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f135f47aa1ceab9b7119694', 1798316016.747717, '[["attempt","acme","ship","completed",0.029389,0.128294,false],["call","ship","completed",false]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f135ff02659110aed4d63d6', 1798316016.790991, '[["request","completed",0.022677,100,10],["job","completed",0.250542]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f1360ef442a5fe906d3be4c', 1798316016.856025, '[["request","completed",0.027486,100,10],["job","completed",0.042607]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f1361b3b32502dc417a35c5', 1798316016.906824, '[["request","model_error",0.022638,0,0],["job","model_error",0.025583]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f13626e7738b9125dade15b', 1798316016.954379, '[["request","completed",0.026563,100,10]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f13631321e0eec395fb2a43', 1798316016.99665, '[["request","completed",0.022408,100,10]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f136395258cd4d5fd677670', 1798316017.029723, '[["request","completed",0.017985,100,10]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f13645c67752535c3342c6e', 1798316017.080919, '[["request","completed",0.019773,100,10]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f1364b14d51c07ecc011284', 1798316017.102767, '[["attempt","acme","work","completed",0.008751,0.013097,false],["call","work","completed",false]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f13651fecd6bdf2908c46b9', 1798316017.12679, '[["request","completed",0.017453,100,10]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f13671b3c63096c23b9e335', 1798316017.260382, '[["attempt","acme","charge","worker_lost",0.123015,0.010577,false],["call","charge","outcome_unknown",false]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f136789395a56f3c4b54c69', 1798316017.289146, '[["request","completed",0.006415,100,10],["job","completed",0.188399]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f1367dcc78bfde482063e22', 1798316017.299254, '[["call","refund","cancelled",false],["job","cancelled",0.374398]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f1368baf87def86d8e277de', 1798316017.363654, '[["call","refund","rejected",false]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f1369039b3687d19638c36f', 1798316017.385979, '[["request","completed",0.00971,100,10],["job","completed",0.415858]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f1369a668663e748800dd26', 1798316017.427548, '[["request","completed",0.008539,100,10],["job","completed",0.010558]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f136a27a47613fac4f38505', 1798316017.460708, '[["request","completed",0.010199,100,10]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f136af5a46bc172fc085873', 1798316017.511223, '[["attempt","acme","work","completed",0.012782,0.037733,false],["call","work","completed",false]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f136b3c619d7b9d93848fc5', 1798316017.531536, '[["request","completed",0.010225,100,10]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f13704f9f32dff7b0cfe376', 1798316017.864234, '[["request","completed",0.007282,100,10]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f137100d06f2aac2e799475', 1798316017.908091, '[["request","completed",0.009024,100,10]]');
INSERT INTO public.toolq_facts VALUES ('fact_06638f1371b7956252d094cfafbb', 1798316017.956318, '[["request","completed",0.010827,100,10]]');
INSERT INTO public.toolq_jobs VALUES ('job_06638f1356ebf1662edddf326972', 'acme', 'cv_06638f1356fa3387e16e6b03cba1', 1, 'completed', NULL, NULL, NULL, 2, 1798316016.463669, 0, NULL, NULL, 2, 3, 0, 0, false, 6, 10, false, true, 1000000000, NULL, NULL, NULL, 1798316016.207521, NULL, 1798316016.499622, 200, 20, NULL, 0, 0, NULL, '"\u00e9 \u65e5\u672c \ud83d\ude42"', '"scripted"', NULL, '{"instructions":"Be brief.","model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{"a":[1,null]}', '"odd text"', NULL, '"[\"{\\\"text\\\": \\\"nul \\\\u0000, \\u00e9, \\u65e5\\u672c, \\ud83d\\ude42, ''quoted'', \\\\\\\\, 100%\\\\nand a line\\\"}\", \"{\\\"error\\\": \\\"invalid_arguments\\\", \\\"message\\\": \\\"order: must be of type string, not 7\\\"}\", \"{\\\"error\\\": \\\"unknown_tool\\\", \\\"message\\\": \\\"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work.\\\"}\"]"', NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f135c0fc7623ec9ceda36ec', 'acme', 'cv_06638f135c145295db08a79ad540', 1, 'completed', NULL, NULL, NULL, 2, 1798316016.768314, 0, NULL, NULL, 2, 2, 0, 0, false, 5, 11, false, true, 1000000000, '"ada"', NULL, NULL, 1798316016.540449, NULL, 1798316016.790991, 200, 20, NULL, 0, 0, NULL, '"conv_06638f135c13b99c1119b04715f6"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"hold and cache"', NULL, '"[\"shipped is done\", \"cached is done\"]"', NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f13603634cafab7b04f2ea0', 'acme', 'cv_06638f13603e5059a5319363f633', 1, 'completed', NULL, NULL, NULL, 1, 1798316016.828539, 0, NULL, NULL, 1, 0, 0, 0, false, 2, 4, false, true, 1000000000, NULL, NULL, NULL, 1798316016.813418, NULL, 1798316016.856025, 100, 10, NULL, 0, 0, NULL, '"conv_06638f13603d8f85b397bef5d8fa"', '"scripted"', NULL, '{"model_params":{},"output_schema":{"type":"object"},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"structured"', NULL, '"{\"n\": 1}"', '{"n":1}', false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f1363338b1d04f2d46d4c12', 'acme', 'cv_06638f13633e56a4046424e3a4d9', 1, 'requires_action', NULL, NULL, NULL, 1, 1798316017.011738, 0, NULL, 999999999.9792483, 1, 1, 1, 1, true, 2, 5, false, true, 1000000000, NULL, NULL, NULL, 1798316017.008971, NULL, NULL, 100, 10, NULL, 0, 0, NULL, '"desk"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"approval"', NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f1363d34c25ade0a757b862', 'acme', 'cv_06638f1363f0a30bed972ad2fa6e', 1, 'requires_action', NULL, NULL, NULL, 1, 1798316017.061146, 0, NULL, 999999999.9744751, 1, 2, 1, 1, true, 2, 8, false, true, 1000000000, NULL, NULL, NULL, 1798316017.055394, NULL, NULL, 100, 10, NULL, 0, 0, NULL, '"conv_06638f1363f017cb85e43bbd23b2"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["work"],"client_tools":[{"name":"locate"}]}', '{}', '"client''s call"', NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f136495b4be30fa00213466', 'acme', 'cv_06638f1364a429d8a66de0d8501f', 1, 'completed', NULL, NULL, NULL, 2, 1798316017.282731, 0, NULL, NULL, 2, 1, 0, 0, false, 4, 8, false, true, 1000000000, NULL, NULL, NULL, 1798316017.100747, NULL, 1798316017.289146, 200, 20, NULL, 0, 0, NULL, '"conv_06638f1364a39c4dc842e14371bc"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"unknown outcome"', NULL, '"[\"{\\\"error\\\": \\\"outcome_unknown\\\", \\\"message\\\": \\\"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check.\\\"}\"]"', NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f1362a3a64e25352f5fe5b6', 'acme', 'cv_06638f1362a81393e8d584d97baa', 1, 'completed', NULL, NULL, NULL, 2, 1798316017.376269, 0, NULL, NULL, 2, 1, 0, 0, false, 4, 9, false, true, 1000000000, NULL, NULL, NULL, 1798316016.970121, NULL, 1798316017.385979, 200, 20, NULL, 0, 0, NULL, '"conv_06638f1362a7996bc9ccad4a5b0b"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"rejected"', NULL, '"[\"{\\\"error\\\": \\\"rejected\\\", \\\"message\\\": \\\"A person rejected this call: Too late.\\\"}\"]"', NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f13694eb0f57ec4e766fa15', 'acme', 'cv_06638f13633e56a4046424e3a4d9', 2, 'queued', 'job_06638f1363338b1d04f2d46d4c12', NULL, NULL, 0, NULL, 0, NULL, 1000000000, 0, 0, 0, 0, false, 0, 1, false, true, 1000000000, NULL, NULL, NULL, 1798316017.406356, NULL, NULL, 0, 0, NULL, 0, 0, NULL, '"desk"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"queued turn"', '[{"role":"user","content":"queued turn"}]', NULL, NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f136973b036158fd2f69ae6', 'acme', 'cv_06638f1369756d458193ab6b73b0', 1, 'completed', NULL, NULL, NULL, 1, 1798316017.419009, 0, NULL, NULL, 1, 0, 0, 0, false, 2, 4, false, true, 604800, NULL, NULL, NULL, 1798316017.41699, NULL, 1798316017.427548, 100, 10, NULL, 0, 0, NULL, '"conv_06638f1369750ba859da029214b3"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":3600,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"idempotent"', NULL, '"once"', NULL, false, '067e7d577a7508c62ee1b6846fa9c5ba14d55081', 'bbf25664c0ca280b7d9007a825c3d9ce70ea045c');
INSERT INTO public.toolq_jobs VALUES ('job_06638f1369e714142f8b8a8b4e30', 'acme', 'cv_06638f1369eaa80459ae6fbc2f53', 1, 'requires_action', NULL, NULL, NULL, 2, 1798316017.521311, 0, NULL, 3599.914525985718, 2, 2, 1, 1, true, 4, 9, false, true, 604800, NULL, NULL, NULL, 1798316017.446062, NULL, NULL, 200, 20, NULL, 0, 0, '{"ecc17fb659bf26f14170b5f3a382396c9c709915":["764e5044b15b5da2",1]}', '"conv_06638f1369ea20c940e29ddaace1"', '"m"', NULL, '{"model_params":{},"stream":false,"timeout":3600,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"protocol":"tools","first_step":0,"tools":["charge","echo","look_up","refund","ship","work"],"client_tools":[{"name":"locate"}]}', '{}', '"completion"', NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f136142a6fa51f4a0fe0caa', 'acme', 'cv_06638f13614ca44ba23958001190', 1, 'failed', NULL, NULL, NULL, 1, 1798316016.884186, 0, NULL, NULL, 0, 0, 0, 0, false, 1, 3, true, true, 1000000000, NULL, NULL, '{"code":"model_error","message":"The model server answered 400: A scripted 400."}', 1798316016.881241, NULL, 1798316016.906824, 0, 0, NULL, 0, 0, NULL, '"conv_06638f13614c0474ebbcad890cc7"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"failed"', NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f1361f0edd2e5381b159ea8', 'acme', 'cv_06638f1361f73eb4666407473ca2', 1, 'cancelled', NULL, NULL, NULL, 1, 1798316016.927816, 0, NULL, NULL, 1, 1, 0, 0, false, 3, 7, true, true, 1000000000, NULL, NULL, NULL, 1798316016.924856, NULL, 1798316017.299254, 100, 10, NULL, 0, 0, NULL, '"conv_06638f1361f6bf78ab4ca754a755"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"cancelled"', NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f13702029c667c19f1f5bcd', 'acme', 'cv_06638f1370212d064cc018daa484', 1, 'in_progress', NULL, NULL, NULL, 1, 1798316017.856952, 0, 2798316017.853054, NULL, 1, 1, 1, 0, true, 2, 5, false, true, 1000000000, NULL, NULL, NULL, 1798316017.853054, NULL, NULL, 100, 10, NULL, 0, 0, NULL, '"conv_06638f137020e1b0e622e3d35fa0"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"running call"', NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f1370c480f0662d74b0022b', 'acme', 'cv_06638f1370ca3aa3b95d425d2d3f', 1, 'in_progress', NULL, NULL, NULL, 1, 1798316017.899067, 0, 2798316017.8964367, NULL, 1, 1, 1, 0, true, 2, 5, false, true, 1000000000, NULL, NULL, NULL, 1798316017.896437, NULL, NULL, 100, 10, NULL, 0, 0, NULL, '"conv_06638f1370c9933cc569252d507a"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"running charge"', NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f137176ee4b2b64e79dfe31', 'acme', 'cv_06638f137178a9cb6ec231cfbf45', 1, 'in_progress', NULL, NULL, NULL, 1, 1798316017.945491, 0, 2798316017.9418364, NULL, 1, 1, 1, 0, true, 2, 4, false, true, 1000000000, NULL, NULL, NULL, 1798316017.941836, NULL, NULL, 100, 10, NULL, 0, 0, NULL, '"conv_06638f1371782c702324d69d7c4f"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"queued call"', NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.toolq_jobs VALUES ('job_06638f13d98a8787dc193944fae8', 'acme', 'cv_06638f13d9e0faa7498be964030e', 1, 'queued', NULL, 1798316024.8, NULL, 0, NULL, 0, 2798316024.8, NULL, 0, 0, 0, 0, false, 1, 1, false, true, 1000000000, NULL, NULL, NULL, 1798316024.8, NULL, NULL, 0, 0, NULL, 0, 0, NULL, '"conv_06638f13d9ccb0f48dfb563c7882"', '"scripted"', NULL, '{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}', '{}', '"queued job"', NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1356fa3387e16e6b03cba1', 0, 'job_06638f1356ebf1662edddf326972', '{"role":"user","content":"odd text"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1356fa3387e16e6b03cba1', 1, 'job_06638f1356ebf1662edddf326972', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_7f4472afef448df523c0d846","type":"function","function":{"name":"echo","arguments":"{\"text\": \"nul \\u0000, \\u00e9, \\u65e5\\u672c, \\ud83d\\ude42, ''quoted'', \\\\, 100%\\nand a line\"}"}},{"id":"call_d0ba038efb1b4e157363c728","type":"function","function":{"name":"work","arguments":"{\"order\": 7}"}},{"id":"call_c84d1180db8dec2b7075c6e8","type":"function","function":{"name":"nonsense","arguments":"{}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1356fa3387e16e6b03cba1', 2, 'job_06638f1356ebf1662edddf326972', '{"role":"tool","tool_call_id":"call_7f4472afef448df523c0d846","content":"{\"text\": \"nul \\u0000, \u00e9, \u65e5\u672c, \ud83d\ude42, ''quoted'', \\\\, 100%\\nand a line\"}"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1356fa3387e16e6b03cba1', 3, 'job_06638f1356ebf1662edddf326972', '{"role":"tool","tool_call_id":"call_d0ba038efb1b4e157363c728","content":"{\"error\": \"invalid_arguments\", \"message\": \"order: must be of type string, not 7\"}"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1356fa3387e16e6b03cba1', 4, 'job_06638f1356ebf1662edddf326972', '{"role":"tool","tool_call_id":"call_c84d1180db8dec2b7075c6e8","content":"{\"error\": \"unknown_tool\", \"message\": \"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work.\"}"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1356fa3387e16e6b03cba1', 5, 'job_06638f1356ebf1662edddf326972', '{"role":"assistant","content":"[\"{\\\"text\\\": \\\"nul \\\\u0000, \\u00e9, \\u65e5\\u672c, \\ud83d\\ude42, ''quoted'', \\\\\\\\, 100%\\\\nand a line\\\"}\", \"{\\\"error\\\": \\\"invalid_arguments\\\", \\\"message\\\": \\\"order: must be of type string, not 7\\\"}\", \"{\\\"error\\\": \\\"unknown_tool\\\", \\\"message\\\": \\\"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work.\\\"}\"]"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f135c145295db08a79ad540', 0, 'job_06638f135c0fc7623ec9ceda36ec', '{"role":"user","content":"hold and cache"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f135c145295db08a79ad540', 1, 'job_06638f135c0fc7623ec9ceda36ec', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_46e44be408c7a10b9c638561","type":"function","function":{"name":"ship","arguments":"{\"order\": \"shipped\"}"}},{"id":"call_ccfe2f6f6d5ecc36bf78bb6f","type":"function","function":{"name":"look_up","arguments":"{\"order\": \"cached\"}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f135c145295db08a79ad540', 2, 'job_06638f135c0fc7623ec9ceda36ec', '{"role":"tool","tool_call_id":"call_46e44be408c7a10b9c638561","content":"shipped is done"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f135c145295db08a79ad540', 3, 'job_06638f135c0fc7623ec9ceda36ec', '{"role":"tool","tool_call_id":"call_ccfe2f6f6d5ecc36bf78bb6f","content":"cached is done"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f135c145295db08a79ad540', 4, 'job_06638f135c0fc7623ec9ceda36ec', '{"role":"assistant","content":"[\"shipped is done\", \"cached is done\"]"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f13603e5059a5319363f633', 0, 'job_06638f13603634cafab7b04f2ea0', '{"role":"user","content":"structured"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f13603e5059a5319363f633', 1, 'job_06638f13603634cafab7b04f2ea0', '{"role":"assistant","content":"{\"n\": 1}"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f13614ca44ba23958001190', 0, 'job_06638f136142a6fa51f4a0fe0caa', '{"role":"user","content":"failed"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1361f73eb4666407473ca2', 0, 'job_06638f1361f0edd2e5381b159ea8', '{"role":"user","content":"cancelled"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1361f73eb4666407473ca2', 1, 'job_06638f1361f0edd2e5381b159ea8', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_93ec74cc01e41cec5357cf33","type":"function","function":{"name":"refund","arguments":"{\"order\": \"cancelled\"}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1362a81393e8d584d97baa', 0, 'job_06638f1362a3a64e25352f5fe5b6', '{"role":"user","content":"rejected"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1362a81393e8d584d97baa', 1, 'job_06638f1362a3a64e25352f5fe5b6', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_fd1e6903cbf2ad7e16a22ab3","type":"function","function":{"name":"refund","arguments":"{\"order\": \"rejected\"}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f13633e56a4046424e3a4d9', 0, 'job_06638f1363338b1d04f2d46d4c12', '{"role":"user","content":"approval"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f13633e56a4046424e3a4d9', 1, 'job_06638f1363338b1d04f2d46d4c12', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_5c84dabd284d8f992c15389e","type":"function","function":{"name":"refund","arguments":"{\"order\": \"approved\"}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1363f0a30bed972ad2fa6e', 0, 'job_06638f1363d34c25ade0a757b862', '{"role":"user","content":"client''s call"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1363f0a30bed972ad2fa6e', 1, 'job_06638f1363d34c25ade0a757b862', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_2b092dee7ceca4e9369dd120","type":"function","function":{"name":"locate","arguments":"{}"}},{"id":"call_b72beb5ec97765f674ad14f5","type":"function","function":{"name":"work","arguments":"{\"order\": \"beside\"}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1364a429d8a66de0d8501f', 0, 'job_06638f136495b4be30fa00213466', '{"role":"user","content":"unknown outcome"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1364a429d8a66de0d8501f', 1, 'job_06638f136495b4be30fa00213466', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_659a393153a4b25b3683836a","type":"function","function":{"name":"charge","arguments":"{\"order\": \"lost\"}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1364a429d8a66de0d8501f', 2, 'job_06638f136495b4be30fa00213466', '{"role":"tool","tool_call_id":"call_659a393153a4b25b3683836a","content":"{\"error\": \"outcome_unknown\", \"message\": \"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check.\"}"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1364a429d8a66de0d8501f', 3, 'job_06638f136495b4be30fa00213466', '{"role":"assistant","content":"[\"{\\\"error\\\": \\\"outcome_unknown\\\", \\\"message\\\": \\\"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check.\\\"}\"]"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1361f73eb4666407473ca2', 2, 'job_06638f1361f0edd2e5381b159ea8', '{"role":"tool","tool_call_id":"call_93ec74cc01e41cec5357cf33","content":"{\"error\": \"cancelled\", \"message\": \"The job was cancelled. The call was not run.\"}"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1362a81393e8d584d97baa', 2, 'job_06638f1362a3a64e25352f5fe5b6', '{"role":"tool","tool_call_id":"call_fd1e6903cbf2ad7e16a22ab3","content":"{\"error\": \"rejected\", \"message\": \"A person rejected this call: Too late.\"}"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1362a81393e8d584d97baa', 3, 'job_06638f1362a3a64e25352f5fe5b6', '{"role":"assistant","content":"[\"{\\\"error\\\": \\\"rejected\\\", \\\"message\\\": \\\"A person rejected this call: Too late.\\\"}\"]"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1369756d458193ab6b73b0', 0, 'job_06638f136973b036158fd2f69ae6', '{"role":"user","content":"idempotent"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1369756d458193ab6b73b0', 1, 'job_06638f136973b036158fd2f69ae6', '{"role":"assistant","content":"once"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1369eaa80459ae6fbc2f53', 0, 'job_06638f1369e714142f8b8a8b4e30', '{"role":"user","content":"completion"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1369eaa80459ae6fbc2f53', 1, 'job_06638f1369e714142f8b8a8b4e30', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_b3f022b6f91cb186f57f37c0","type":"function","function":{"name":"work","arguments":"{\"order\": \"hidden\"}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1369eaa80459ae6fbc2f53', 2, 'job_06638f1369e714142f8b8a8b4e30', '{"role":"tool","tool_call_id":"call_b3f022b6f91cb186f57f37c0","content":"hidden is done"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1370212d064cc018daa484', 0, 'job_06638f13702029c667c19f1f5bcd', '{"role":"user","content":"running call"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1370212d064cc018daa484', 1, 'job_06638f13702029c667c19f1f5bcd', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_acaed96cdb90237fb4bf0e1e","type":"function","function":{"name":"work","arguments":"{\"order\": \"running\"}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1370ca3aa3b95d425d2d3f', 0, 'job_06638f1370c480f0662d74b0022b', '{"role":"user","content":"running charge"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1370ca3aa3b95d425d2d3f', 1, 'job_06638f1370c480f0662d74b0022b', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_361c2f3916c6dbb1d4c673e9","type":"function","function":{"name":"charge","arguments":"{\"order\": \"charging\"}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f137178a9cb6ec231cfbf45', 0, 'job_06638f137176ee4b2b64e79dfe31', '{"role":"user","content":"queued call"}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f1369eaa80459ae6fbc2f53', 3, 'job_06638f1369e714142f8b8a8b4e30', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_0943edcc02bc6a07ccd25033","type":"function","function":{"name":"locate","arguments":"{}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f137178a9cb6ec231cfbf45', 1, 'job_06638f137176ee4b2b64e79dfe31', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_14f223ba650336ca856a3834","type":"function","function":{"name":"work","arguments":"{\"order\": \"queued\"}"}}]}', NULL);
INSERT INTO public.toolq_messages VALUES ('cv_06638f13d9e0faa7498be964030e', 0, 'job_06638f13d98a8787dc193944fae8', '{"role":"user","content":"queued job"}', NULL);
INSERT INTO public.toolq_processes VALUES ('vm-22617-56fcec', 'worker', '{"charge":"52732f075ffb5e58f4b53d39a0df1b947fb5e6f7","echo":"37e12e92c7570d7184603b9769136c8c72107e68","look_up":"eb83668f5dffcae220ed91497e88184740b7be03","refund":"8f0e739d582f7967a36d1793fdb84f40fd7c165c","ship":"4ae5b04923bf6115076b3390bf60339b682e3c81","work":"527ab916abf71822dc94965e91ba34d651c51673"}', 3, 1798316024.561331, 1798316006.739336);
INSERT INTO public.toolq_processes VALUES ('vm-23481-26fa54', 'api', '{}', 3, 1798316024.679818, 1798316024.284601);
INSERT INTO public.toolq_tools VALUES ('charge', '52732f075ffb5e58f4b53d39a0df1b947fb5e6f7', '"Act on an order."', '{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"}', '{"at_most_once":true,"once_per":["order"]}', 1798316006.738411, 1798316006.738411);
INSERT INTO public.toolq_tools VALUES ('echo', '37e12e92c7570d7184603b9769136c8c72107e68', '"Give the text back."', '{"additionalProperties":false,"properties":{"text":{"type":"string"}},"required":["text"],"type":"object"}', '{}', 1798316006.738843, 1798316006.738843);
INSERT INTO public.toolq_tools VALUES ('look_up', 'eb83668f5dffcae220ed91497e88184740b7be03', '"Act on an order."', '{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"}', '{"cache_ttl":1000000000}', 1798316006.738917, 1798316006.738917);
INSERT INTO public.toolq_tools VALUES ('refund', '8f0e739d582f7967a36d1793fdb84f40fd7c165c', '"Act on an order."', '{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"}', '{"approval":true}', 1798316006.738974, 1798316006.738974);
INSERT INTO public.toolq_tools VALUES ('ship', '4ae5b04923bf6115076b3390bf60339b682e3c81', '"Act on an order."', '{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"}', '{"once_per":["order"]}', 1798316006.739045, 1798316006.739045);
INSERT INTO public.toolq_tools VALUES ('work', '527ab916abf71822dc94965e91ba34d651c51673', '"Act on an order."', '{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"}', '{"backoff":0.05}', 1798316006.739097, 1798316006.739097);
INSERT INTO public.toolq_version VALUES ('0001');
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f136b3c437df15833ce5ea6', 'job_06638f1369e714142f8b8a8b4e30', '{"event":"job.requires_action"}', 1798316017.531536, 1798316026.098794, 2);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f1369a6204d5fbe4cfa5401', 'job_06638f136973b036158fd2f69ae6', '{"event":"job.completed","error":null,"step":2,"started_at":null}', 1798316017.427548, 1798316026.106813, 2);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f135b7e75995452bce09e75', 'job_06638f1356ebf1662edddf326972', '{"event":"job.completed","error":null,"step":3,"started_at":null}', 1798316016.499622, 1798316027.2884889, 3);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f135fefdfaf70af1fef3807', 'job_06638f135c0fc7623ec9ceda36ec', '{"event":"job.completed","error":null,"step":3,"started_at":null}', 1798316016.790991, 1798316027.0407648, 3);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f136313041d75d1cf8c6064', 'job_06638f1362a3a64e25352f5fe5b6', '{"event":"job.requires_action"}', 1798316016.99665, 1798316027.1524904, 3);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f1361b3673424663751e73c', 'job_06638f136142a6fa51f4a0fe0caa', '{"event":"job.failed","error":{"code":"model_error","message":"The model server answered 400: A scripted 400."},"step":1,"started_at":1798316016.884186}', 1798316016.906824, 1798316027.1499894, 3);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f13626e57fb3bc2c9f7d80c', 'job_06638f1361f0edd2e5381b159ea8', '{"event":"job.requires_action"}', 1798316016.954379, 1798316027.1207097, 3);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f1360eee1bd7cffa8e15ea4', 'job_06638f13603634cafab7b04f2ea0', '{"event":"job.completed","error":null,"step":2,"started_at":null}', 1798316016.856025, 1798316027.3308, 3);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f13645c4a5e84b72e37cf4f', 'job_06638f1363d34c25ade0a757b862', '{"event":"job.requires_action"}', 1798316017.080919, 1798316027.1610405, 3);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f136395057c9e2576c4ba2b', 'job_06638f1363338b1d04f2d46d4c12', '{"event":"job.requires_action"}', 1798316017.029723, 1798316027.3330262, 3);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f13690363e1e79151f27965', 'job_06638f1362a3a64e25352f5fe5b6', '{"event":"job.completed","error":null,"step":3,"started_at":null}', 1798316017.385979, 1798316026.9288619, 3);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f136789023125c7ad1e7b80', 'job_06638f136495b4be30fa00213466', '{"event":"job.completed","error":null,"step":3,"started_at":null}', 1798316017.289146, 1798316027.328187, 3);
INSERT INTO public.toolq_webhooks VALUES ('msg_06638f1367dc747467c7747cc75c', 'job_06638f1361f0edd2e5381b159ea8', '{"event":"job.cancelled","error":null,"step":2,"started_at":null}', 1798316017.299254, 1798316026.8956258, 3);
ALTER TABLE ONLY public.toolq_cache
    ADD CONSTRAINT toolq_cache_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.toolq_calls
    ADD CONSTRAINT toolq_calls_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toolq_conversations
    ADD CONSTRAINT toolq_conversations_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.toolq_effects
    ADD CONSTRAINT toolq_effects_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.toolq_events
    ADD CONSTRAINT toolq_events_pkey PRIMARY KEY (job_id, last);
ALTER TABLE ONLY public.toolq_facts
    ADD CONSTRAINT toolq_facts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toolq_jobs
    ADD CONSTRAINT toolq_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toolq_limits
    ADD CONSTRAINT toolq_limits_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.toolq_messages
    ADD CONSTRAINT toolq_messages_pkey PRIMARY KEY (conversation_key, "position");
ALTER TABLE ONLY public.toolq_processes
    ADD CONSTRAINT toolq_processes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toolq_starts
    ADD CONSTRAINT toolq_starts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toolq_tool_minutes
    ADD CONSTRAINT toolq_tool_minutes_pkey PRIMARY KEY (tenant, at, tool);
ALTER TABLE ONLY public.toolq_tools
    ADD CONSTRAINT toolq_tools_pkey PRIMARY KEY (name, digest);
ALTER TABLE ONLY public.toolq_totals
    ADD CONSTRAINT toolq_totals_pkey PRIMARY KEY (metric, tool, label);
ALTER TABLE ONLY public.toolq_version
    ADD CONSTRAINT toolq_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.toolq_webhooks
    ADD CONSTRAINT toolq_webhooks_pkey PRIMARY KEY (id);
CREATE INDEX toolq_cache_expiring ON public.toolq_cache USING btree (expires_at);
CREATE INDEX toolq_calls_by_job ON public.toolq_calls USING btree (job_id, step, "position");
CREATE INDEX toolq_calls_by_name ON public.toolq_calls USING btree (tenant, name, job_id);
CREATE INDEX toolq_calls_by_status ON public.toolq_calls USING btree (status, tenant, id);
CREATE INDEX toolq_calls_by_tenant ON public.toolq_calls USING btree (tenant, id);
CREATE INDEX toolq_calls_due ON public.toolq_calls USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX toolq_calls_resolvable ON public.toolq_calls USING btree (tenant, id) WHERE (resolvable = true);
CREATE INDEX toolq_calls_running ON public.toolq_calls USING btree (worker) WHERE (worker IS NOT NULL);
CREATE INDEX toolq_calls_waiting_for ON public.toolq_calls USING btree (waits_for, name, id) WHERE (waits_for IS NOT NULL);
CREATE UNIQUE INDEX toolq_conversations_by_lookup ON public.toolq_conversations USING btree (lookup);
CREATE INDEX toolq_effects_expiring ON public.toolq_effects USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX toolq_jobs_by_conversation ON public.toolq_jobs USING btree (conversation_key, turn);
CREATE INDEX toolq_jobs_by_deadline ON public.toolq_jobs USING btree (deadline) WHERE (deadline IS NOT NULL);
CREATE INDEX toolq_jobs_by_status ON public.toolq_jobs USING btree (status, tenant, id);
CREATE INDEX toolq_jobs_by_tenant ON public.toolq_jobs USING btree (tenant, id);
CREATE INDEX toolq_jobs_claimed ON public.toolq_jobs USING btree (owner) WHERE (owner IS NOT NULL);
CREATE UNIQUE INDEX toolq_jobs_idempotent ON public.toolq_jobs USING btree (idempotency_key) WHERE (idempotency_key IS NOT NULL);
CREATE INDEX toolq_jobs_ready ON public.toolq_jobs USING btree (((tenant || ''::text)), id) WHERE (ready_at IS NOT NULL);
CREATE INDEX toolq_starts_by_tool ON public.toolq_starts USING btree (name, expires_at);
CREATE INDEX toolq_tool_minutes_by_age ON public.toolq_tool_minutes USING btree (at);
CREATE INDEX toolq_webhooks_by_job ON public.toolq_webhooks USING btree (job_id);
CREATE INDEX toolq_webhooks_due ON public.toolq_webhooks USING btree (due_at);
