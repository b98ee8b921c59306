-- Run this once on a table that has no `finding` column.
ALTER TABLE gpuobs
    ADD COLUMN file String,
    ADD COLUMN omitted_findings Nullable(UInt64),
    ADD COLUMN finding String,
    ADD COLUMN title String,
    ADD COLUMN evidence String,
    ADD COLUMN frame String,
    ADD COLUMN lost_seconds Nullable(Float64),
    ADD COLUMN lost_share Nullable(Float64),
    ADD COLUMN time_basis String
