select cast(placed_at as date) as day, sum(coalesce(net, 0)) as revenue
from {{ ref('kept_orders') }}
group by 1
