{{ config(materialized='ephemeral') }}
select o.*
from {{ ref('stg_orders') }} as o
left join {{ ref('blocked') }} as b on b.customer = o.customer
where b.customer is null
